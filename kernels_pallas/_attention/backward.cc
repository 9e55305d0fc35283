// With p the weights, made again from each row's statistics, and g the output's cotangent:
//
//     ds = p (g v^T - sum(g out))      dq = scale ds k      dk = scale ds^T q      dv = p^T g
//
// Dropout zeroes some of `g v^T`, and the same of the last p. Dao (2023), "FlashAttention-2".
#include "_attention/panels.h"

namespace paddlejax::ISA {
namespace attending {
namespace {

constexpr Index kRows = 256;                  // That share one copy of the keys.
constexpr Index kBand = 64;                   // The depth of the products that give dk and dv.
constexpr Index kTileKeys = kKeys + kAtOnce;  // A padded tile may start at any key.

struct Known {
  Heads out, statistics, cotangent;
};

// Some rows of the queries or of the cotangent, packed for each of their two products.
struct Packed {
  Index depth;
  Scratch<float> lines, transposed, bands;

  explicit Packed(Index depth)
      : depth(depth),
        lines(kRows * depth),
        transposed(kRows * depth),
        bands(packed_size(kRows, depth)) {}

  float* line(Index row) const { return lines + row * depth; }
  float* panel(Index row) const { return transposed + row * depth; }
  float* band(Index row) const { return bands + packed_size(row, depth); }

  void pack_band(Range rows) {
    Index offsets[kBand];
    for (Index i = 0; i < rows.size(); ++i) offsets[i] = (rows.begin + i) * depth;
    pack({lines, offsets, 1}, rows.size(), {0, depth}, band(rows.begin));
  }
};

class Chunk {
 public:
  Chunk(const Problem& problem, const Known& known, Index example, Index key_head, Range own)
      : problem_(problem),
        count_(ceil_div(own.size(), kPanel)),
        panels_(count_),
        queries_(problem.query.width()),
        cotangents_(problem.value.width()),
        d_queries_(count_ * kPanel * queries_.depth),
        weights_(kBand * kTileKeys),
        d_scores_(kBand * kTileKeys),
        d_keys_(kKeys * queries_.depth),
        d_values_(kKeys * cotangents_.depth),
        block_(problem, example, key_head) {
    for (Index p = 0, row = own.begin; p < count_; ++p, row += kPanel) {
      panels_[p].set(problem, example, key_head, overlap(own, {row, row + kPanel}));
      extent_.add(panels_[p].extent);
      take(known, panels_[p], p * kPanel);
    }
    for_bands([&](Range, Range rows) { queries_.pack_band(rows), cotangents_.pack_band(rows); });
    std::fill_n(&d_queries_[0], count_ * kPanel * queries_.depth, 0);
  }

  // Sets these rows of `d_query`, and adds to the head's matrices of the other two.
  void run(Heads d_query, Matrix d_key, Matrix d_value) {
    for (Index first = extent_.keys.begin; first < extent_.keys.end; first += kKeys) {
      if (!block_.load({first, first + kKeys}, extent_)) continue;
      const Range held = block_.held();
      std::fill_n(&d_keys_[0], held.size() * d_key.columns, 0);
      std::fill_n(&d_values_[0], held.size() * d_value.columns, 0);
      for_bands([&](Range panels, Range rows) { add_band(panels, rows); });
      add_to(d_key, held, d_keys_), add_to(d_value, held, d_values_);
    }
    std::fill_n(&weights_[0], kPanel, problem_.scale);
    for (Index p = 0; p < count_; ++p) {
      scatter(panels_[p], d_queries_ + p * kPanel * queries_.depth, weights_, d_query);
    }
  }

 private:
  void take(const Known& known, const Panel& panel, Index first) {
    gather(panel, problem_.query, problem_.scale, queries_.line(first));
    gather(panel, known.cotangent, 1, cotangents_.line(first));
    for (Index i = 0; i < panel.width; ++i) {
      const Row& row = panel.rows[i];
      const float* kept = known.statistics.at(row.example, row.query, row.head);
      const float* out = known.out.at(row.example, row.query, row.head);
      const float* g = cotangents_.line(first + i);
      if (kept[0] == -kInfinity) {  // It sees no key, so not even a NaN of its own may reach one.
        for (Packed* x : {&queries_, &cotangents_}) std::fill_n(x->line(first + i), x->depth, 0);
      }
      maxima_[first + i] = kept[0], log_sums_[first + i] = kept[1];
      levels_[first + i] = row_sum(cotangents_.depth, [&](Index d, auto lanes) {
        prefetch(out + d, 8 * known.out.array[2] * cotangents_.depth);
        return lanes.load(g + d) * lanes.load(out + d);
      });
    }
    for (Packed* x : {&queries_, &cotangents_}) {
      copy_transposed(x->line(first), x->depth, panel.width, x->depth, x->panel(first),
                      panel.width);
    }
  }

  // Calls `step(panels, rows)` for each run of panels of one width, up to `kBand` rows.
  template <class Step>
  void for_bands(Step step) {
    for (Index begin = 0, end; begin < count_; begin = end) {
      end = std::min(count_, begin + kBand / kPanel);
      if (panels_[end - 1].width != panels_[begin].width) --end;
      step(Range{begin, end}, Range{begin * kPanel, (end - 1) * kPanel + panels_[end - 1].count});
    }
  }

  void add_band(Range panels, Range rows) {
    const Index width = panels_[panels.begin].width, base = block_.held().begin;
    const auto at = [&](Index p, Index key) {
      return (p - panels.begin) * kPanel * kTileKeys + (key - base) * width;
    };
    Range seen[kBand / kPanel], all{};
    for (Index p = panels.begin; p < panels.end; ++p) {
      const Range keys = seen[p - panels.begin] = block_.narrowed(panels_[p]);
      if (!keys.size()) continue;
      all = joined(all, keys);
      float *weights = weights_ + at(p, keys.begin), *d_scores = d_scores_ + at(p, keys.begin);
      block_.scores(panels_[p], keys, queries_.panel(p * kPanel), weights);
      block_.times_values(keys, cotangents_.panel(p * kPanel), width, d_scores);
      differentiate(p, keys, weights, d_scores);
      block_.add_keys(keys, d_scores, width, d_queries_ + p * kPanel * queries_.depth);
    }
    if (!all.size()) return;
    for (Index p = panels.begin; p < panels.end; ++p) {
      const Range own =
          seen[p - panels.begin].size() ? seen[p - panels.begin] : Range{all.end, all.end};
      for (float* tiles : {&weights_[0], &d_scores_[0]}) {
        std::fill(tiles + at(p, all.begin), tiles + at(p, own.begin), 0);
        std::fill(tiles + at(p, own.end), tiles + at(p, all.end), 0);
      }
    }
    Index offsets[kBand];
    for (Index i = 0; i < rows.size(); ++i)
      offsets[i] = i / kPanel * kPanel * kTileKeys + i % kPanel;
    const auto add = [&](const float* tiles, const Packed& lines, float* sums) {
      const float* from[kKeys];
      float* to[kKeys];
      for (Index j = 0; j < all.size(); ++j) {
        from[j] = tiles + at(panels.begin, all.begin + j);
        to[j] = sums + (all.begin + j - base) * lines.depth;
      }
      multiply_packed({from, to, all.size(), offsets}, rows.size(), lines.band(rows.begin),
                      {0, lines.depth}, true);
    };
    add(weights_, cotangents_, d_values_), add(d_scores_, queries_, d_keys_);
  }

  // From the scores and `g v^T`, to p after dropout and ds.
  void differentiate(Index p, Range keys, float* weights, float* d_scores) const {
    const Panel& panel = panels_[p];
    const Index width = panel.width, end = keys.size() * width;
    for (Index i = 0, row = p * kPanel; i < width; i += kLanes, row += kLanes) {
      const Vector maximum = load(maxima_ + row), log_sum = load(log_sums_ + row);
      const Vector level = load(levels_ + row);
      const auto sweep = [&](auto is_kept) {
        for (Index j = keys.begin, first = i; first < end; j += kAtOnce, first += kAtOnce * width) {
          Vector x[kAtOnce];
          UNROLL for (Index k = 0; k < kAtOnce; ++k) {
            x[k] = load(weights + first + k * width) - maximum - log_sum;
          }
          quick_exp(x);
          UNROLL for (Index k = 0, at = first; k < kAtOnce; ++k, at += width) {
            const Integers seen = load(weights + at) != -kInfinity, kept = is_kept(j + k);
            const Vector d_weight = kept ? load(d_scores + at) : Vector{};
            store(weights + at, seen & kept ? x[k] : Vector{});
            store(d_scores + at, seen ? x[k] * (d_weight - level) : Vector{});
          }
        }
      };
      if (problem_.seeds) {
        sweep([&](Index j) { return problem_.is_kept(panel.seed[i / kLanes], j); });
      } else {
        sweep([](Index) { return ~Integers{}; });
      }
    }
  }

  static void add_to(Matrix to, Range keys, const float* from) {
    for (Index j = keys.begin; j < keys.end; ++j, from += to.columns) {
      float* line = to.data + j * to.row_stride;
      for_vectors(0, to.columns, [&](Index d, auto lanes) {
        prefetch(line + d, 8 * to.row_stride);
        lanes.store(line + d, lanes.load(line + d) + lanes.load(from + d));
      });
    }
  }

  const Problem& problem_;
  const Index count_;
  Scratch<Panel> panels_;
  Packed queries_, cotangents_;
  Scratch<float> d_queries_, weights_, d_scores_, d_keys_, d_values_;
  KeyBlock block_;
  Extent extent_{};
  float maxima_[kRows], log_sums_[kRows], levels_[kRows];
};

}  // namespace
}  // namespace attending

// Problem, out, statistics, cotangent -> d_query, d_key, d_value
void attention_gradient(const Call& call) {
  using namespace attending;
  const Problem problem(call.inputs);
  const Array* rest = &call.inputs[Problem::kInputs];
  const Known known{{rest[0]}, {rest[1]}, {rest[2]}};
  const Index heads = problem.batch * problem.key_heads, rows = problem.rows();
  // With few heads, several pieces share out each one's rows, and their sums are added after.
  const Index chunks = ceil_div(rows, kRows), parts = pieces_for(chunks, 1, 16 / heads);
  const Index depth = problem.key.width(), both = depth + problem.value.width();
  const Index size = problem.keys * both;
  const auto put = [&](Index head, const float* sums) {
    for (Index j = 0; j < problem.keys; ++j) {
      for (Index which : {1, 2}) {
        const Heads to{call.outputs[which]};
        float* line = to.at(head / problem.key_heads, j, head % problem.key_heads);
        const float* from = sums + j * both + (which - 1) * depth;
        for_vectors(0, to.width(), [&](Index d, auto lanes) {
          Vector total = lanes.load(from + d);
          for (Index part = 1; part < parts; ++part) total += lanes.load(from + part * size + d);
          prefetch(line + d, 8 * problem.key_heads * to.width());
          lanes.store(line + d, total);
        });
      }
    }
  };
  Scratch shared(parts > 1 ? heads * parts * size : 0);
  parallel(call, heads * parts, [&](Index piece) {
    const Index head = piece / parts;
    Scratch own(parts > 1 ? 0 : size);
    float* sums = parts > 1 ? shared + piece * size : own;
    std::fill_n(sums, size, 0);
    for (Index chunk = piece % parts; chunk < chunks; chunk += parts) {
      Chunk(problem, known, head / problem.key_heads, head % problem.key_heads,
            part_of(rows, chunks, chunk, kBand))
          .run({call.outputs[0]}, {sums, problem.keys, depth, both},
               {sums + depth, problem.keys, both - depth, both});
    }
    if (parts == 1) put(head, sums);
  });
  if (parts > 1)
    parallel(call, heads, [&](Index head) { put(head, shared + head * parts * size); });
}

}  // namespace paddlejax::ISA
