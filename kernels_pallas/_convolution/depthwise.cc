// Convolution of each channel by itself. Channels lie in the lanes, so nothing is broadcast.
#include "_convolution/sweep.h"

namespace paddlejax::ISA {
namespace {

constexpr Index kPixels = 256;
constexpr int kWidth = 8;

Index pieces_of(const Sweep& sweep) {
  return pieces_for(sweep.pixels() * sweep.channels * (sweep.tap_count() + 4), 1 << 17, 16);
}

Index bands_for(const Sweep& sweep) { return pieces_for(sweep.lines(), 1, pieces_of(sweep)); }

// A line of outputs, whose source is read in place through a pointer for each padded pixel. A run
// is the taps of one kernel row if they are adjacent, and otherwise a single tap.
struct Line {
  const float* const* pixels;
  const Index* runs;  // Where each begins among the pixels, for the first output.
  Index run_count, step, channels;
  const float* filters;  // `[channels / kLanes][taps][kLanes]`
  float* const* results;
  // Where the source that the next line reads first begins, and its floats for each of a result.
  const float* upcoming;
  Index pace;
};

// `kWidth` outputs from `first` on. Each input of a run is loaded once, for all taps that read it.
template <int Run, int Step>
void tile(const Line& line, Index first, const Finish& finish) {
  const float* filter = line.filters;
  for_vectors(0, line.channels, [&](Index c, auto lanes) LAMBDA {
    Tile<kWidth, 1> y{{}, line.results + first, c, lanes.count};
    const Index done = first * line.channels + c * kWidth;
    for (Index i = 0; i < kWidth * kLanes * line.pace; i += 16)
      prefetch(line.upcoming, done * line.pace + i);
    UNROLL for (Index i = 0; i < kWidth * kLanes; i += 16) {
      prefetch_to_write(y.rows[0], kWidth * (c + line.channels) + 256 + i);
    }
    for (Index run = 0; run < line.run_count; ++run, filter += Run * kLanes) {
      const float* const* pixels = line.pixels + line.runs[run] + first * line.step;
      Vector w[Run];
      UNROLL for (int t = 0; t < Run; ++t) w[t] = load(filter + t * kLanes);
      UNROLL for (int j = 0; j < (kWidth - 1) * Step + Run; ++j) {
        const Vector x = in_order(lanes.load(pixels[Run == 1 ? j * line.step : j] + c));
        UNROLL for (int t = 0; t < Run; ++t) {
          const int m = (j - t) / Step;
          if (j >= t && (j - t) % Step == 0 && m < kWidth)
            y.sums[m][0] = fma(x, w[t], y.sums[m][0]);
        }
      }
    }
    finish.apply(y);
    y.store();
  });
}

// How many of the taps, which ascend, lie side by side in each row; or 1 if no tile has such runs.
Index run_length(const std::vector<Tap>& taps, Index step) {
  const auto in_first_row = [&](const Tap& tap) { return tap.y == taps[0].y; };
  const Index width = std::count_if(taps.begin(), taps.end(), in_first_row);
  const bool has_tile = (width == 3 || width == 5) && step <= 2;
  return has_tile && taps[width - 1].x - taps[0].x == width - 1 ? width : 1;
}

// A sequence comes as an image one pixel wide, and tiles lie along lines.
Sweep lying_down(Sweep sweep) {
  if (sweep.image.x > 1 || sweep.count.x > 1 || sweep.least().x || sweep.most().x) return sweep;
  for (Point* point : {&sweep.image, &sweep.count, &sweep.step, &sweep.stride})
    std::swap(point->y, point->x);
  for (Tap& tap : sweep.taps) std::swap(tap.y, tap.x);
  return sweep;
}

// Packs the weight as `Line::filters`, and puts the taps in ascending order. A gradient's descend.
void pack_filters(Sweep& sweep, const float* weight, Index kernel_size, float* filters) {
  const Index taps = sweep.tap_count();
  const Point least = sweep.least();
  const bool is_flipped = taps && (sweep.taps[0].y != least.y || sweep.taps[0].x != least.x);
  Scratch<Index> places(taps);
  for (Index t = 0; t < taps; ++t) places[t] = sweep.taps[t].index;
  for (Index c = 0; c < sweep.channels; c += kLanes) {
    float* own = filters + c * taps;
    pack({weight, places, kernel_size}, taps, {c, std::min(c + kLanes, sweep.channels)}, own);
    for (Index t = 0; is_flipped && t < taps / 2; ++t) {
      std::swap_ranges(own + t * kLanes, own + (t + 1) * kLanes, own + (taps - 1 - t) * kLanes);
    }
  }
  if (is_flipped) std::reverse(sweep.taps.begin(), sweep.taps.end());
}

// Where `width` pixels of image `n` lie, from `first` on. Those outside it lie at `zeros`.
void point_at_line(const Sweep& sweep, Index n, Point first, Index width, const float* zeros,
                   const float** to) {
  const bool is_inside = 0 <= first.y && first.y < sweep.image.y;
  const Index begin = is_inside ? std::clamp<Index>(-first.x, 0, width) : width;
  const Index end = std::clamp(sweep.image.x - first.x, begin, width), channels = sweep.channels;
  const Index origin = (n * sweep.image.y + first.y) * sweep.image.x + first.x;
  const float* source = sweep.source;
  std::fill(to, to + begin, zeros);
  for (Index j = begin; j < end; ++j) to[j] = source + (origin + j) * channels;
  std::fill(to + end, to + width, zeros);
}

// Adds these pixels' terms to the sums of the first `Taps` taps.
template <int Taps>
void add_taps(Rows a, Index channels, float* sums) {
  Index offsets[Taps];
  UNROLL for (int t = 0; t < Taps; ++t) offsets[t] = a.offsets[t];
  for_vectors(0, channels, [&](Index c, auto lanes) __attribute__((always_inline)) {
    Vector totals[Taps] = {};
    for (Index m = 0; m < a.count; ++m) {
      const Vector d_y = lanes.load(a.results[m] + c);
      const float* x = a.rows[m] + c;
      UNROLL for (int t = 0; t < Taps; ++t) totals[t] =
          fma(lanes.load(x + offsets[t]), d_y, totals[t]);
    }
    UNROLL for (int t = 0; t < Taps; ++t) {
      lanes.store(sums + t * channels + c, lanes.load(sums + t * channels + c) + totals[t]);
    }
  });
}

}  // namespace

void depthwise(const Call& call, const Sweep& upright, const float* weight, Index kernel_size,
               const Epilogue& epilogue) {
  Sweep sweep = lying_down(upright);
  const Index taps = sweep.tap_count(), channels = sweep.channels, bands = bands_for(sweep);
  const Point least = sweep.least(), most = sweep.most(), count = sweep.count, step = sweep.step;
  Scratch filters(packed_size(taps, channels));
  pack_filters(sweep, weight, kernel_size, filters);

  const Index run = run_length(sweep.taps, step.x), reach = most.y - least.y + 1;
  const auto sum = run == 1   ? tile<1, 1>
                   : run == 3 ? (step.x == 1 ? tile<3, 1> : tile<3, 2>)
                              : (step.x == 1 ? tile<5, 1> : tile<5, 2>);
  const Index length = round_up(count.x, kWidth),
              width = (length - 1) * step.x + most.x - least.x + 1;
  const Index segments =
      pieces_for(count.x, 4 * kRowBlock, std::min<Index>(pieces_of(sweep), 4) / bands);
  const std::vector<float> zeros(channels);
  epilogue.start(bands * segments);
  parallel(call, bands * segments, [&](Index piece) {
    const Range lines = share_of(sweep.lines(), bands, piece / segments);
    const Range own = part_of(count.x, segments, piece % segments, kRowBlock);
    Scratch<const float*> pixels(reach * width);  // A ring of padded lines.
    Scratch<Index> runs(taps / run);
    Scratch<float*> results(length);
    for (Index l = lines.begin; l < lines.end; ++l) {
      const Index n = l / count.y, i = l % count.y, top = i * step.y;
      const Index known = l == lines.begin || i == 0 ? 0 : std::max<Index>(reach - step.y, 0);
      for (Index y = top + known; y < top + reach; ++y) {
        point_at_line(sweep, n, {y + least.y, least.x}, width, zeros.data(),
                      pixels + y % reach * width);
      }
      for (Index r = 0; r < taps / run; ++r) {
        const Tap& tap = sweep.taps[r * run];
        runs[r] = (top + tap.y - least.y) % reach * width + tap.x - least.x;
      }
      float* first = sweep.result_at(n, i, 0);
      for (Index j = 0, stride = sweep.stride.x; j < length; ++j) {
        results[j] = first + std::min(j, count.x - 1) * stride;
      }
      const Index next = n * sweep.image.y + std::clamp<Index>(top + most.y + 1, 0, sweep.image.y);
      const Line line{pixels,
                      runs,
                      taps / run,
                      step.x,
                      channels,
                      filters,
                      results,
                      sweep.source + next * sweep.image.x * channels,
                      std::min<Index>(step.y * step.x, 4)};
      for (Index j = own.begin; j < own.end; j += kRowBlock) {
        const Index end = std::min(j + kRowBlock, own.end);
        for (Index m = j; m < end; m += kWidth) sum(line, m, epilogue.finish());
        epilogue.done(piece, results + j, end - j, {0, channels});
      }
    }
  });
}

void depthwise_weight_gradient(const Call& call, const Sweep& sweep, float* d_weight) {
  const Index taps = sweep.tap_count(), channels = sweep.channels, bands = bands_for(sweep);
  Scratch partial(bands * taps * channels);
  parallel(call, bands, [&](Index band) {
    float* sums = partial + band * taps * channels;
    std::fill_n(sums, taps * channels, 0.0f);
    for_patches(sweep, share_of(sweep.lines(), bands, band), kPixels, [&](Rows pixels) {
      for (Index m = 0; m < pixels.count; m += 32) {
        Rows a = pixels.slice(m, m + 32);
        Index t = 0;
        for (; t + 9 <= taps; t += 9, a.offsets += 9) add_taps<9>(a, channels, sums + t * channels);
        for (; t + 7 <= taps; t += 7, a.offsets += 7) add_taps<7>(a, channels, sums + t * channels);
        for (; t + 3 <= taps; t += 3, a.offsets += 3) add_taps<3>(a, channels, sums + t * channels);
        for (; t < taps; ++t, ++a.offsets) add_taps<1>(a, channels, sums + t * channels);
      }
    });
  });
  sum_transposed(call, partial, bands, taps, channels, d_weight);
}

}  // namespace paddlejax::ISA
