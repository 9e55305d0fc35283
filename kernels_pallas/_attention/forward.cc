// The online softmax of `xla.py`, over the tiles of `panels.h`.
#include "_attention/panels.h"

namespace paddlejax::ISA {
namespace attending {
namespace {

constexpr Index kRows = 512;  // That share one copy of the keys.
constexpr Index kMostToDecode = 8;

// Turns a tile's scores into weights, and brings each row's sums to its new maximum.
void reweigh(const Problem& problem, const Panel& panel, Range keys, float* tile, float* maxima,
             float* totals, float* sums) {
  const Index width = panel.width, end = keys.size() * width, depth = problem.value.width();
  for (Index i = 0; i < width; i += kLanes) {
    const Vector before = load(maxima + i);
    Vector x[kAtOnce] = {before, before, before, before}, total{};
    for (Index at = i; at < end; at += kAtOnce * width) {
      UNROLL for (Index k = 0; k < kAtOnce; ++k) x[k] = at_least(x[k], load(tile + at + k * width));
    }
    const Vector maximum = at_least(at_least(x[0], x[1]), at_least(x[2], x[3]));
    const Vector shrink = quick_exp(before - maximum);
    for (Index at = i; at < end; at += kAtOnce * width) {
      UNROLL for (Index k = 0; k < kAtOnce; ++k) x[k] = load(tile + at + k * width) - maximum;
      quick_exp(x);
      UNROLL for (Index k = 0; k < kAtOnce; ++k) store(tile + at + k * width, x[k]);
      total += (x[0] + x[1]) + (x[2] + x[3]);
    }
    for (Index j = keys.begin, at = i; problem.seeds && at < end; ++j, at += width) {
      store(tile + at, problem.is_kept(panel.seed[i / kLanes], j) ? load(tile + at) : Vector{});
    }
    store(maxima + i, maximum), store(totals + i, fma(load(totals + i), shrink, total));
    if (!any(maximum != before)) continue;
    for (Index at = i; at < depth * width; at += width) store(sums + at, load(sums + at) * shrink);
  }
}

void attend(const Problem& problem, Index example, Index key_head, Range own, Heads out,
            Heads statistics) {
  const Index count = ceil_div(own.size(), kPanel), rows = count * kPanel;
  const Index depth = problem.query.width(), value_depth = problem.value.width();
  Scratch<Panel> panels(count);
  Scratch queries(rows * depth), sums(rows * value_depth), maxima(rows), totals(rows);
  Scratch tile(kPanel * std::max(kKeys, depth));
  Extent extent{};
  for (Index p = 0; p < count; ++p) {
    Panel& panel = panels[p];
    panel.set(problem, example, key_head,
              overlap(own, {own.begin + p * kPanel, own.begin + (p + 1) * kPanel}));
    extent.add(panel.extent);
    gather(panel, problem.query, problem.scale, tile);
    copy_transposed(tile, depth, panel.width, depth, queries + p * kPanel * depth, panel.width);
  }
  std::fill_n(&sums[0], rows * value_depth, 0);
  std::fill_n(&maxima[0], rows, kLowest), std::fill_n(&totals[0], rows, 0);

  KeyBlock block(problem, example, key_head);
  for (Index first = extent.keys.begin; first < extent.keys.end; first += kKeys) {
    if (!block.load({first, first + kKeys}, extent)) continue;
    for (Index p = 0, row = 0; p < count; ++p, row += kPanel) {
      const Range keys = block.narrowed(panels[p]);
      if (!keys.size()) continue;
      block.scores(panels[p], keys, queries + row * depth, tile);
      reweigh(problem, panels[p], keys, tile, maxima + row, totals + row, sums + row * value_depth);
      block.add_values(keys, tile, panels[p].width, sums + row * value_depth);
    }
  }

  for (Index p = 0, first = 0; p < count; ++p, first += kPanel) {
    for (Index i = 0; i < panels[p].count; ++i) {
      const float total = totals[first + i];
      tile[i] = total == 0 ? 0 : 1 / total;
      if (!statistics.array) continue;
      float* kept = statistics.at(example, panels[p].rows[i].query, panels[p].rows[i].head);
      kept[0] = total == 0 ? -kInfinity : maxima[first + i];
      kept[1] = total == 0 ? 0 : std::log(total);
    }
    scatter(panels[p], sums + first * value_depth, tile, out);
  }
}

}  // namespace
}  // namespace attending

// Problem -> out, and if wanted each row's maximum and log of the sum
void attention(const Call& call) {
  using namespace attending;
  const Problem problem(call.inputs);
  // The backward pass must make the very scores that the maximum was taken of.
  if (problem.rows() <= kMostToDecode && !call.outputs[1]) return decode(call, problem);
  const Index heads = problem.batch * problem.key_heads, rows = problem.rows();
  const Index chunks = std::max(ceil_div(rows, kRows), pieces_for(rows, 128, 16 / heads));
  parallel(call, heads * chunks, [&](Index piece) {
    const Index head = piece / chunks;  // Its last rows come first: if causal, they take longest.
    attend(problem, head / problem.key_heads, head % problem.key_heads,
           part_of(rows, chunks, chunks - 1 - piece % chunks, kPanel), {call.outputs[0]},
           {call.outputs[1]});
  });
}

}  // namespace paddlejax::ISA
