// A few queries against a long cache, which memory bounds. Each piece streams through a run of
// keys, all heads at once, and the runs' results are joined as the online softmax joins blocks: Dao
// et al. (2023), "Flash-Decoding for long-context inference".
#include "_attention/cpu.h"

namespace paddlejax::ISA::attending {
namespace {

constexpr Index kLongestRun = 256, kStep = 4;

// What the masks add to a score: -inf if the key is hidden.
INLINE float bias_of(const Problem& problem, const Row& row, Index key_head, Index j) {
  bool hidden = j < row.keys.begin || j >= row.keys.end;
  if (problem.key_segments) hidden |= line_of(problem.key_segments, row.example)[j] != row.segment;
  if (problem.hidden) {
    problem.for_hidden(row.example, key_head, j, [&](Index begin, Index end) {
      hidden |= begin <= row.query && row.query < end;
    });
  }
  return hidden ? -kInfinity : row.dense ? problem.bias(row.dense, j) : 0;
}

// For each row, sets `[maximum, total, sums of values]` over these keys.
void attend(const Problem& problem, const Row* rows, Range keys, float* results) {
  const Index depth = problem.key.width(), value_depth = problem.value.width();
  const Index own = problem.rows(), count = own * problem.key_heads, example = rows->example;
  const Index key_pitch = problem.key_heads * depth, pitch = problem.key_heads * value_depth;
  const Index length = round_up(keys.size(), kStep);
  Scratch weights(count * length), queries(count * depth);
  for (Index r = 0; r < count; ++r) {
    const float* query = problem.query.at(example, rows[r].query, rows[r].head);
    for (Index d = 0; d < depth; ++d) queries[r * depth + d] = query[d] * problem.scale;
  }
  // Calls `step(row, key head, first key)` in the order of memory.
  const auto sweep = [&](auto step) {
    for (Index j = 0; j < length; j += kStep) {
      for (Index head = 0, r = 0; head < problem.key_heads; ++head) {
        for (Index i = 0; i < own; ++i) step(r++, head, j);
      }
    }
  };
  sweep([&](Index r, Index head, Index j) {
    const float *first = problem.key.at(example, keys.begin + j, head), *lines[kStep];
    Vector dots[kStep] = {};
    UNROLL for (Index k = 0; k < kStep; ++k) {
      lines[k] = first + (j + k < keys.size() ? k : 0) * key_pitch;
    }
    for_vectors(0, depth, [&](Index d, auto lanes) {
      const Vector query = lanes.load(queries + r * depth + d);
      UNROLL for (Index k = 0; k < kStep; ++k) {
        prefetch(lines[k] + d, kStep * key_pitch);
        dots[k] = fma(query, lanes.load(lines[k] + d), dots[k]);
      }
    });
    UNROLL for (Index k = 0; k < kStep; ++k) {
      const bool is_there = j + k < keys.size();
      const float bias =
          is_there ? bias_of(problem, rows[r], head, keys.begin + j + k) : -kInfinity;
      weights[r * length + j + k] = bias == -kInfinity ? bias : sum(dots[k]) + bias;
    }
  });
  for (Index r = 0; r < count; ++r) {
    float *line = weights + r * length, *result = results + r * (2 + value_depth);
    const float maximum = row_maximum(length, [=](Index j, auto in) { return in.load(line + j); });
    result[0] = maximum;
    result[1] = row_sum(length, [=](Index j, auto lanes) {
      const Vector score = lanes.load(line + j), weight = quick_exp(score - maximum);
      lanes.store(line + j, score == -kInfinity ? score : weight);  // Hidden, unlike a weight of 0.
      return weight;
    });
    for (Index j = 0; problem.seeds && j < length; ++j) {
      if (!problem.is_kept(rows[r].seed, keys.begin + j)) line[j] = std::min(line[j], 0.0f);
    }
    std::fill_n(result + 2, value_depth, 0);
  }
  Scratch zeros(value_depth);
  std::fill_n(&zeros[0], value_depth, 0);
  sweep([&](Index r, Index head, Index j) {
    const float *first = problem.value.at(example, keys.begin + j, head), *lines[kStep];
    Vector weight[kStep];
    UNROLL for (Index k = 0; k < kStep; ++k) {
      const float found = weights[r * length + j + k];
      lines[k] = found < 0 ? zeros : first + k * pitch, weight[k] = splat(found < 0 ? 0 : found);
    }
    float* sums = results + r * (2 + value_depth) + 2;
    for_vectors(0, value_depth, [&](Index d, auto lanes) {
      Vector total = lanes.load(sums + d);
      UNROLL for (Index k = 0; k < kStep; ++k) {
        prefetch(lines[k] + d, kStep * pitch);
        total = fma(weight[k], lanes.load(lines[k] + d), total);
      }
      lanes.store(sums + d, total);
    });
  });
}

}  // namespace

void decode(const Call& call, const Problem& problem) {
  const Index count = problem.rows() * problem.key_heads, depth = problem.value.width();
  const Index size = count * (2 + depth);
  Scratch<Row> rows(problem.batch * count);
  Scratch<Range> seen(problem.batch);
  Index longest = 1;
  for (Index example = 0; example < problem.batch; ++example) {
    seen[example] = {};
    for (Index r = 0; r < count; ++r) {
      const Row row = problem.row(example, r / problem.rows(), r % problem.rows());
      rows[example * count + r] = row, seen[example] = joined(seen[example], row.keys);
    }
    longest = std::max(longest, seen[example].size());
  }
  const Index runs =
      std::max(ceil_div(longest, kLongestRun), pieces_for(longest * size, 1 << 16, 8));
  Scratch results(problem.batch * runs * size);
  parallel(call, problem.batch * runs, [&](Index piece) {
    const Range all = seen[piece / runs], part = part_of(all.size(), runs, piece % runs, kStep);
    attend(problem, rows + piece / runs * count, {all.begin + part.begin, all.begin + part.end},
           results + piece * size);
  });
  for (Index r = 0; r < problem.batch * count; ++r) {
    const float* first = results + r / count * runs * size + r % count * (2 + depth);
    float* out = Heads{call.outputs[0]}.at(rows[r].example, rows[r].query, rows[r].head);
    float maximum = kLowest, total = 0;
    for (Index run = 0; run < runs; ++run) maximum = std::max(maximum, first[run * size]);
    std::fill_n(out, depth, 0);
    for (const float* run = first; run < first + runs * size; run += size) {
      const float shrink = std::exp(run[0] - maximum);
      total += shrink * run[1];
      for_vectors(0, depth, [&](Index d, auto lanes) {
        lanes.store(out + d, fma(lanes.load(run + 2 + d), splat(shrink), lanes.load(out + d)));
      });
    }
    for (Index d = 0; total != 0 && d < depth; ++d) out[d] /= total;
  }
}

}  // namespace paddlejax::ISA::attending
