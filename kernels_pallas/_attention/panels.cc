#include "_attention/panels.h"

namespace paddlejax::ISA::attending {

void Panel::set(const Problem& problem, Index example, Index key_head, Range own) {
  count = own.size(), width = round_up(count, kLanes);
  extent = {}, common = {0, problem.keys};
  for (Index i = 0; i < width; ++i) {
    const Row& row = rows[i] = problem.row(example, key_head, own.begin + std::min(i, count - 1));
    const Index v = i / kLanes, lane = i % kLanes;
    begin[v][lane] = row.keys.begin, end[v][lane] = row.keys.end, query[v][lane] = row.query;
    segment[v][lane] = row.segment, seed[v][lane] = row.seed;
    extent.add({row.keys, {row.query, row.query + 1}, {row.segment, Index(row.segment) + 1}});
    common = overlap(common, row.keys);
  }
}

// An odd number of cache lines from key to key spreads a column over all the cache's sets.
KeyBlock::Copy::Copy(Index depth)
    : depth(depth), pitch(round_up(depth, 16) | 16), data(kKeys * pitch) {
  for (Index j = 0; j < kKeys; ++j) offsets[j] = j * pitch;
}

KeyBlock::KeyBlock(const Problem& problem, Index example, Index key_head)
    : problem_(problem),
      example_(example),
      key_head_(key_head),
      key_mask_(nullptr),
      segments_(problem.key_segments ? line_of(problem.key_segments, example) : nullptr),
      keys_(problem.key.width()),
      values_(problem.value.width()),
      dense_(kKeys * kPanel),
      counting_(std::max(keys_.depth, values_.depth)),
      rows_(std::max({keys_.depth, values_.depth, kKeys})),
      results_(std::max({keys_.depth, values_.depth, kKeys})) {
  const Array& dense = problem.dense;
  if (dense && dense[2] == 1 && (dense[1] == 1 || problem.group == 1)) {
    key_mask_ = line_of<char>(dense, example, key_head);
  }
  for (Index d = 0; d < std::max(keys_.depth, values_.depth); ++d) counting_[d] = d;
}

Range KeyBlock::trimmed(Range keys, const Extent& rows) const {
  const auto is_hidden = [&](Index j) {
    bool hidden = key_mask_ && problem_.bias(key_mask_, j) == -kInfinity;
    hidden |=
        segments_ && (segments_[j] < rows.segments.begin || segments_[j] >= rows.segments.end);
    if (problem_.hidden) {
      problem_.for_hidden(example_, key_head_, j, [&](Index begin, Index end) {
        hidden |= begin <= rows.queries.begin && rows.queries.end <= end;
      });
    }
    return hidden;
  };
  keys = overlap(keys, rows.keys);
  while (keys.size() && is_hidden(keys.begin)) ++keys.begin;
  while (keys.size() && is_hidden(keys.end - 1)) --keys.end;
  return keys;
}

bool KeyBlock::load(Range keys, const Extent& rows) {
  held_ = trimmed(keys, rows), has_bias_ = false;
  for (Index j = 0; j < held_.size(); ++j) {
    Vector zero_if_finite{};
    const auto copy = [&](const Heads& heads, const Copy& to) {
      const float* from = heads.at(example_, held_.begin + j, key_head_);
      const Index ahead = 8 * problem_.key_heads * to.depth;
      for_vectors(0, to.depth, [&](Index d, auto lanes) {
        const Vector x = lanes.load(from + d);
        prefetch(from + d, ahead);
        zero_if_finite += x - x;
        store(to.data + j * to.pitch + d, x);
      });
    };
    copy(problem_.key, keys_), copy(problem_.value, values_);
    bias_[j] = key_mask_ ? problem_.bias(key_mask_, held_.begin + j) : 0;
    if (any(zero_if_finite != 0)) {  // Where hidden it has a weight of 0, but 0 times NaN is NaN.
      for (const Copy* to : {&keys_, &values_}) std::fill_n(to->data + j * to->pitch, to->depth, 0);
      if (bias_[j] != -kInfinity) bias_[j] = NAN;
    }
    has_bias_ |= bias_[j] != 0;
  }
  return held_.size();
}

void KeyBlock::transpose_dense(const Panel& panel, Range keys) {
  const Array& dense = problem_.dense;
  for (Index i = 0; i < panel.width; i += kLanes) {
    for_vectors(keys.begin, keys.end, [&](Index j, auto lanes) {
      Vector block[kLanes];
      UNROLL for (Index lane = 0; lane < kLanes; ++lane) {
        const char* line = panel.rows[i + lane].dense;
        if (dense[3] == 1) {
          block[lane] = splat(problem_.bias(line, 0));
        } else if (dense.item_bytes == 1) {
          Bytes attend{};
          std::memcpy(&attend, line + j, lanes.count);
          block[lane] = widen(attend) != 0 ? Vector{} : splat(-kInfinity);
        } else {
          block[lane] = lanes.load(reinterpret_cast<const float*>(line) + j);
        }
      }
      transpose(block);
      UNROLL for (Index k = 0; k < kLanes; ++k) {
        if (k < lanes.count) store(dense_ + (j + k - held_.begin) * panel.width + i, block[k]);
      }
    });
  }
}

Range KeyBlock::narrowed(const Panel& panel) {
  Range keys = trimmed(held_, panel.extent);
  if (!problem_.dense || key_mask_) return keys;
  transpose_dense(panel, keys);
  const auto is_hidden = [&](Index j) {
    const float* line = dense_ + (j - held_.begin) * panel.width;
    Integers seen{};
    for (Index i = 0; i < panel.width; i += kLanes) seen |= ISA::load(line + i) != -kInfinity;
    return !any(seen);
  };
  while (keys.size() && is_hidden(keys.begin)) ++keys.begin;
  while (keys.size() && is_hidden(keys.end - 1)) --keys.end;
  return keys;
}

void KeyBlock::scores(const Panel& panel, Range keys, const float* queries, float* tile) {
  multiply(keys_, keys, queries, panel.width, tile);
  const Vector never = splat(-kInfinity);
  const Index width = panel.width;
  std::fill(tile + keys.size() * width, tile + round_up(keys.size(), kAtOnce) * width, -kInfinity);
  const auto change = [&](Index j, auto changed) {
    float* line = tile + (j - keys.begin) * width;
    for (Index i = 0; i < width; i += kLanes) {
      store(line + i, changed(ISA::load(line + i), i / kLanes));
    }
  };
  const auto biased = [&](Vector s, Vector bias) { return bias == never ? never : s + bias; };
  for (Index j = keys.begin; has_bias_ && j < keys.end; ++j) {
    const float bias = bias_[j - held_.begin];
    if (bias != 0) change(j, [&](Vector s, Index) { return biased(s, splat(bias)); });
  }
  for (Index j = keys.begin; problem_.dense && !key_mask_ && j < keys.end; ++j) {
    const float* line = dense_ + (j - held_.begin) * width;
    change(j, [&](Vector s, Index v) { return biased(s, ISA::load(line + v * kLanes)); });
  }
  for (Range edge :
       {overlap(keys, {0, panel.common.begin}), overlap(keys, {panel.common.end, problem_.keys})}) {
    for (int j = edge.begin; j < edge.end; ++j) {
      change(j, [&](Vector s, Index v) {
        return (panel.begin[v] <= j) & (j < panel.end[v]) ? s : never;
      });
    }
  }
  const Extent& rows = panel.extent;
  for (Index j = keys.begin; segments_ && j < keys.end; ++j) {
    if (rows.segments.size() == 1 && segments_[j] == rows.segments.begin) continue;
    change(j, [&](Vector s, Index v) { return panel.segment[v] == segments_[j] ? s : never; });
  }
  for (Index j = keys.begin; problem_.hidden && j < keys.end; ++j) {
    problem_.for_hidden(example_, key_head_, j, [&](int begin, int end) {
      if (!overlap({begin, end}, rows.queries).size()) return;
      change(j, [&](Vector s, Index v) {
        return (begin <= panel.query[v]) & (panel.query[v] < end) ? never : s;
      });
    });
  }
}

void KeyBlock::multiply(const Copy& copy, Range keys, const float* panel, Index width,
                        float* tile) {
  const float* first = copy.data + (keys.begin - held_.begin) * copy.pitch;
  for (Index j = 0; j < keys.size(); ++j) {
    rows_[j] = first + j * copy.pitch, results_[j] = tile + j * width;
  }
  multiply_packed({rows_, results_, keys.size(), counting_}, copy.depth, panel, {0, width}, false);
}

void KeyBlock::add(const Copy& copy, Range keys, const float* tile, Index width, float* sums) {
  const float* first = copy.data + (keys.begin - held_.begin) * copy.pitch;
  for (Index d = 0; d < copy.depth; ++d) rows_[d] = first + d, results_[d] = sums + d * width;
  multiply_packed({rows_, results_, copy.depth, copy.offsets}, keys.size(), tile, {0, width}, true);
}

void KeyBlock::times_values(Range keys, const float* panel, Index width, float* tile) {
  multiply(values_, keys, panel, width, tile);
}

void KeyBlock::add_keys(Range keys, const float* tile, Index width, float* sums) {
  add(keys_, keys, tile, width, sums);
}

void KeyBlock::add_values(Range keys, const float* tile, Index width, float* sums) {
  add(values_, keys, tile, width, sums);
}

void gather(const Panel& panel, Heads from, float scale, float* to) {
  const Index depth = from.width(), ahead = 8 * from.array[2] * depth;
  for (Index i = 0; i < panel.count; ++i) {
    const Row& row = panel.rows[i];
    const float* line = from.at(row.example, row.query, row.head);
    for_vectors(0, depth, [&](Index d, auto lanes) {
      prefetch(line + d, ahead);
      lanes.store(to + i * depth + d, lanes.load(line + d) * scale);
    });
  }
  std::fill(to + panel.count * depth, to + panel.width * depth, 0);
}

void scatter(const Panel& panel, const float* from, const float* factors, Heads to) {
  const Index depth = to.width(), ahead = 8 * to.array[2] * depth;
  Scratch lines(panel.width * depth);
  copy_transposed(from, panel.width, depth, panel.width, lines, depth);
  for (Index i = 0; i < panel.count; ++i) {
    const Row& row = panel.rows[i];
    float* line = to.at(row.example, row.query, row.head);
    for_vectors(0, depth, [&](Index d, auto lanes) {
      prefetch(line + d, ahead);
      lanes.store(line + d, lanes.load(lines + i * depth + d) * factors[i]);
    });
  }
}

}  // namespace paddlejax::ISA::attending
