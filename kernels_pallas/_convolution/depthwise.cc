// Convolution of each channel by itself. Channels lie in the lanes, so nothing is broadcast.
#include "_convolution/sweep.h"

namespace paddlejax::ISA {
namespace {

constexpr Index kPixels = 256;

Index bands_for(const Sweep& sweep) {
  const Index work = sweep.pixels() * sweep.channels * (sweep.tap_count() + 4);
  return std::min(pieces_for(work, 1 << 17, 16), pieces_for(sweep.lines(), 1));
}

// The source beyond what the lines up to some line read. It is prefetched during their sums, so
// that the next copy does not wait for memory.
class Upcoming {
 public:
  Upcoming(const Sweep& sweep, Index line)
      : source_(sweep.source), pace_(std::min<Index>(sweep.step.y * sweep.step.x, 4) * kLanes) {
    const Index y =
        std::min(line % sweep.count.y * sweep.step.y + sweep.most().y + 1, sweep.image.y);
    offset_ = (line / sweep.count.y * sweep.image.y + y) * sweep.image.x * sweep.channels;
  }

  // About as much as these vectors of the result consume.
  INLINE void fetch(Index vectors) {
    for (Index i = 0; i < vectors * pace_; i += 16) prefetch(source_, offset_ + i);
    offset_ += vectors * pace_;
  }

 private:
  const float* source_;
  Index pace_, offset_;
};

template <int Height>
INLINE void tile(Rows a, Index taps, const float* weight, Index channels, Upcoming& next) {
  const float* rows[Height];
  UNROLL for (int m = 0; m < Height; ++m) rows[m] = a.rows[m];
  for_vectors(0, channels, [&](Index c, auto lanes) __attribute__((always_inline)) {
    next.fetch(Height);
    Vector sums[Height] = {};
    const float* filter = weight + c * taps;
    for (Index t = 0; t < taps; ++t, filter += kLanes) {
      const Vector w = load(filter);
      const Index offset = a.offsets[t] + c;
      UNROLL for (int m = 0; m < Height; ++m) sums[m] =
          fma(lanes.load(rows[m] + offset), w, sums[m]);
    }
    UNROLL for (int m = 0; m < Height; ++m) lanes.store(a.results[m] + c, sums[m]);
  });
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

void depthwise(const Call& call, const Sweep& sweep, const float* weight, Index kernel_size,
               const Epilogue& epilogue) {
  const Index taps = sweep.tap_count(), channels = sweep.channels, bands = bands_for(sweep);
  Scratch filters(packed_size(taps, channels));
  Scratch<Index> places(taps);
  for (Index t = 0; t < taps; ++t) places[t] = sweep.taps[t].index;
  for (Index c = 0; c < channels; c += kLanes) {
    pack({weight, places, kernel_size}, taps, {c, std::min(c + kLanes, channels)},
         filters + c * taps);
  }
  epilogue.start(bands);
  parallel(call, bands, [&](Index band) {
    const Range lines = part_of(sweep.lines(), bands, band);
    Index last = lines.begin - 1;
    for_patches(sweep, lines, kPixels, [&](Rows pixels) {
      Upcoming next(sweep, last += pixels.count / sweep.count.x);
      for (Index m = 0; m < pixels.count; m += kRowBlock) {
        const Rows block = pixels.slice(m, m + kRowBlock);
        Rows a = block;
        for (; a.count >= 8; a = a.slice(8, a.count)) tile<8>(a, taps, filters, channels, next);
        for (; a.count >= 3; a = a.slice(3, a.count)) tile<3>(a, taps, filters, channels, next);
        for (; a.count >= 1; a = a.slice(1, a.count)) tile<1>(a, taps, filters, channels, next);
        epilogue.apply(band, block.results, block.count, {0, channels});
      }
    });
  });
}

void depthwise_weight_gradient(const Call& call, const Sweep& sweep, float* d_weight) {
  const Index taps = sweep.tap_count(), channels = sweep.channels, bands = bands_for(sweep);
  Scratch partial(bands * taps * channels);
  parallel(call, bands, [&](Index band) {
    float* sums = partial + band * taps * channels;
    std::fill_n(sums, taps * channels, 0.0f);
    for_patches(sweep, part_of(sweep.lines(), bands, band), kPixels, [&](Rows pixels) {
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
