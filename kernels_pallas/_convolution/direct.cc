// Convolution as a matrix product of pixels by patches, which are read where they lie.
#include "_convolution/sweep.h"

namespace paddlejax::ISA {
namespace {

constexpr Index kLeastWork = 1 << 19;  // Multiply-adds that repay waking a thread.
constexpr Index kFewPixels = 512;

}  // namespace

void direct(const Call& call, const Sweep& sweep, Columns weight, Index groups,
            const Epilogue& epilogue) {
  const Index taps = sweep.tap_count(), depth = sweep.channels / groups * taps;
  const Index width = sweep.result_channels / groups, panels = ceil_div(width, kPanel);
  const Index pieces = pieces_for(sweep.pixels() * (depth + 16) * width * groups, kLeastWork, 32);
  // With few pixels, each piece packs its own columns of the weight, and uses them from the cache.
  const bool by_columns =
      sweep.pixels() <= kFewPixels && panels * groups >= std::min<Index>(pieces, 4);
  const Index bands =
      by_columns ? 1 : pieces_for(sweep.lines(), ceil_div(48, sweep.count.x), pieces);
  const Index strips = pieces_for(panels * groups, 1, std::min<Index>(pieces, 8) / bands);

  const auto weight_of = [&](Index group) {
    return Columns{weight.data, weight.offsets + group * depth, weight.stride};
  };
  const Index group_size = packed_size(depth, width);
  Scratch packed(by_columns ? 0 : groups * group_size);
  if (!by_columns) {
    const Index packers = pieces_for(groups * group_size, 1 << 15, panels * groups);
    parallel(call, packers, [&](Index piece) {
      const Range own = share_of(panels * groups, packers, piece);
      for (Index p = own.begin; p < own.end; ++p) {
        const Index group = p / panels, n = p % panels * kPanel;
        pack(weight_of(group), depth,
             {group * width + n, group * width + std::min(n + kPanel, width)},
             packed + group * group_size + n * depth);
      }
    });
  }

  epilogue.start(bands);
  parallel(call, bands * strips, [&](Index piece) {
    const Index band = piece / strips;
    const Range strip = share_of(panels * groups, strips, piece % strips);
    const std::function<void(Rows, Range)> done = [&](Rows rows, Range columns) {
      epilogue.done(band, rows.results, rows.count, columns);
    };
    Scratch<Index> offsets(groups * depth);
    bool has_offsets = false;
    const Index pixels = by_columns ? 2 * kFewPixels : kFewPixels;
    for_patches(sweep, share_of(sweep.lines(), bands, band), pixels, [&](Rows rows) {
      for (Index c = 0; c < sweep.channels && !has_offsets; ++c) {
        for (Index t = 0; t < taps; ++t) offsets[c * taps + t] = rows.offsets[t] + c;
      }
      has_offsets = true;
      for (Index p = strip.begin; p < strip.end; p = (p / panels + 1) * panels) {
        const Index group = p / panels, first = p % panels * kPanel;
        const Index end = std::min(width, (strip.end - group * panels) * kPanel);
        Columns b = weight_of(group);
        if (!by_columns) b.packed = packed + group * group_size + first * depth;
        rows.offsets = offsets + group * depth;
        multiply(rows, depth, b, {group * width + first, group * width + end}, false,
                 &epilogue.finish(), done);
      }
    });
  });
}

// The product of patches by pixels with the result's cotangent. Each band has a sum of its own.
void direct_weight_gradient(const Call& call, const Sweep& sweep, Index groups, float* d_weight) {
  const Index taps = sweep.tap_count(), channels = sweep.channels / groups, depth = channels * taps;
  const Index outputs = sweep.result_channels, width = outputs / groups, size = depth * outputs;
  const Index panels = ceil_div(width, kPanel);
  const Index pieces = pieces_for(sweep.pixels() * size, kLeastWork, 16);
  const Index bands =
      pieces_for(sweep.lines(), ceil_div(128, sweep.count.x),
                 std::min(pieces, std::max((1 << 18) / size, 4 / (panels * groups))));
  const Index strips = pieces_for(panels * groups, 1, std::min<Index>(pieces, 4) / bands);
  Scratch partial(bands * size);
  parallel(call, bands * strips, [&](Index piece) {
    const Index band = piece / strips;
    const Range strip = share_of(panels * groups, strips, piece % strips);
    Scratch<const float*> patches(depth);
    Scratch<float*> sums(depth);
    bool accumulate = false;
    for_patches(sweep, share_of(sweep.lines(), bands, band), 256, [&](Rows pixels) {
      Scratch<Index> sources(pixels.count), results(pixels.count);
      for (Index m = 0; m < pixels.count; ++m) {
        sources[m] = pixels.rows[m] - pixels.rows[0], results[m] = pixels.results[m] - sweep.result;
      }
      for (Index p = strip.begin; p < strip.end; p = (p / panels + 1) * panels) {
        const Index group = p / panels, first = p % panels * kPanel;
        const Index end = std::min(width, (strip.end - group * panels) * kPanel);
        for (Index t = 0, k = 0; t < taps; ++t) {
          for (Index c = 0; c < channels; ++c, ++k) {
            patches[k] = pixels.rows[0] + pixels.offsets[t] + group * channels + c;
            sums[k] = partial + band * size + (c * taps + t) * outputs;
          }
        }
        multiply({patches, sums, depth, sources}, pixels.count, {sweep.result, results, 1},
                 {group * width + first, group * width + end}, accumulate);
      }
      accumulate = true;
    });
  });
  sum_transposed(call, partial, bands, depth, outputs, d_weight);
}

}  // namespace paddlejax::ISA
