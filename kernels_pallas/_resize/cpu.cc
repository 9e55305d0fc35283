// Resizing of `[images, height, width, channels]` by a sparse matrix along each side. Images with
// their channels first are many images of one channel.
#include "_runtime/native/vector.h"

namespace paddlejax::ISA {
namespace {

// The old pixels that make a new one, which lie `stride` floats apart.
struct Blend {
  const std::int32_t* pixels;
  const float* weights;
  Index count, stride;

  INLINE Index offset(Index t) const { return pixels[t] * stride; }
};

// A `Blend` whose loops unroll, and which stays in registers.
template <Index Count>
struct SmallBlend {
  static constexpr Index count = Count;
  Index offsets[Count];
  float weights[Count];

  INLINE Index offset(Index t) const { return offsets[t]; }
};

constexpr SmallBlend<1> kAsItIs{{0}, {1}};

template <class Use>
INLINE void unrolled(Blend b, Use use) {
  if (b.count == 1) return use(SmallBlend<1>{{b.offset(0)}, {b.weights[0]}});
  if (b.count != 2) return use(b);
  use(SmallBlend<2>{{b.offset(0), b.offset(1)}, {b.weights[0], b.weights[1]}});
}

// As in `taps.py`.
struct Taps {
  const std::int32_t *starts, *pixels;
  const float* weights;
  Index size, new_size;

  Taps(const Array* arrays, Index size)
      : starts(static_cast<std::int32_t*>(arrays[0].data)),
        pixels(static_cast<std::int32_t*>(arrays[1].data)),
        weights(arrays[2].floats()),
        size(size),
        new_size(arrays[0][0] - 1) {}

  INLINE Blend blend(Index i, Index stride) const {
    return {pixels + starts[i], weights + starts[i], starts[i + 1] - starts[i], stride};
  }
};

template <Index Vectors, class Down, class Across, class Lanes>
INLINE void blend_vectors(float* to, const float* from, Down down, Across across, Lanes lanes) {
  Vector sums[Vectors];
  // From -0, so that a copy keeps the sign of a zero.
  UNROLL for (Vector& sum : sums) sum = splat(down.count && across.count ? -0.0f : 0.0f);
  _Pragma("GCC unroll 2") for (Index a = 0; a < down.count; ++a) {
    _Pragma("GCC unroll 2") for (Index b = 0; b < across.count; ++b) {
      const float* source = from + down.offset(a) + across.offset(b);
      const Vector weight = splat(down.weights[a] * across.weights[b]);
      UNROLL for (Index v = 0; v < Vectors; ++v) {
        sums[v] = fma(weight, lanes.load(source + v * kLanes), sums[v]);
      }
    }
  }
  UNROLL for (Index v = 0; v < Vectors; ++v) lanes.store(to + v * kLanes, sums[v]);
}

// A run of floats that have the same weights: a pixel's channels, or a whole line.
template <class Down, class Across>
INLINE void blend_run(float* to, const float* from, Index floats, Down down, Across across) {
  if (floats < kLanes) return blend_vectors<1>(to, from, down, across, Part{floats});
  Index at = 0;
  for (; at + 4 * kLanes <= floats; at += 4 * kLanes) {
    blend_vectors<4>(to + at, from + at, down, across, Whole{});
  }
  for (; at < floats; at += kLanes) {
    const Index inside = std::min(at, floats - kLanes);  // The last may overlap the one before.
    blend_vectors<1>(to + inside, from + inside, down, across, Whole{});
  }
}

// Resizes lines whose pixels are narrower than a vector, with no gather. Each new vector is a sum
// of steps: load some neighbouring old floats, permute them into the lanes that need them, weigh.
class Permutations {
 public:
  static constexpr Index kLines = 4;

  Permutations(const Taps& columns, Index channels)
      : floats_(columns.size * channels), new_floats_(columns.new_size * channels) {
    for (Index at = 0; at < new_floats_; at += kLanes) {
      plan(columns, channels, at);
      ends_.push_back(steps_.size());
    }
  }

  // Does `lines` of them, at most `kLines`. All of `from` must be readable, and `to` is dense.
  void apply(const float* const (&from)[kLines], float* to, Index lines) const {
    floats_ < kLanes ? apply(from, to, lines, Part{floats_}) : apply(from, to, lines, Whole{});
  }

 private:
  struct Step {
    Integers lanes;
    Vector weights;
    Index offset;
  };

  // Each step begins at the first float still needed, and serves the next tap of every lane it can.
  void plan(const Taps& columns, Index channels, Index at) {
    Index next[kLanes] = {}, end[kLanes] = {}, channel[kLanes] = {};
    for (Index lane = 0; lane < std::min(kLanes, new_floats_ - at); ++lane) {
      const Index column = (at + lane) / channels;
      next[lane] = columns.starts[column], end[lane] = columns.starts[column + 1];
      channel[lane] = at + lane - column * channels;
    }
    for (;;) {
      Index needs[kLanes], first = floats_;
      for (Index lane = 0; lane < kLanes; ++lane) {
        const bool done = next[lane] == end[lane];
        needs[lane] =
            done ? floats_ + kLanes : columns.pixels[next[lane]] * channels + channel[lane];
        first = std::min(first, needs[lane]);
      }
      if (first == floats_) return;
      Step step{{}, {}, std::min(first, std::max<Index>(floats_ - kLanes, 0))};
      for (Index lane = 0; lane < kLanes; ++lane) {
        if (needs[lane] >= step.offset + kLanes) continue;
        step.lanes[lane] = needs[lane] - step.offset;
        step.weights[lane] = columns.weights[next[lane]++];
      }
      steps_.push_back(step);
    }
  }

  template <class Window>
  INLINE void apply(const float* const (&from)[kLines], float* to, Index lines, Window old) const {
    const Step *const steps = steps_.data(), *step = steps;
    const Index *end = ends_.data(), new_floats = new_floats_;
    for_vectors(0, new_floats, [&](Index at, auto lanes) LAMBDA {
      Vector sums[kLines] = {};
      for (const Step* last = steps + *end++; step < last; ++step) {
        const Integers served = step->weights != 0;  // Zero times an infinity would be NaN.
        UNROLL for (Index i = 0; i < kLines; ++i) {
          const Vector values = permute(old.load(from[i] + step->offset), step->lanes);
          sums[i] = fma(step->weights, Vector(Integers(values) & served), sums[i]);
        }
      }
      UNROLL for (Index i = 0; i < kLines; ++i) {
        if (i < lines) lanes.store(to + i * new_floats + at, sums[i]);
      }
    });
  }

  Index floats_, new_floats_;
  std::vector<Step> steps_;
  std::vector<Index> ends_;  // Of each new vector's steps.
};

// A line is a row of some image, and lines are numbered through all the images.
struct Resizing {
  static constexpr Index kLines = Permutations::kLines;
  const float* x;
  float* y;
  Taps rows, columns;
  Index channels;

  Index floats() const { return columns.size * channels; }
  Index new_floats() const { return columns.new_size * channels; }

  // Calls `visit(line, row, top)`, where `top` is the first old line of the new line's image.
  template <class Visit>
  INLINE void for_lines(Range lines, Visit visit) const {
    Index top = lines.begin / rows.new_size * rows.size, row = lines.begin % rows.new_size;
    for (Index line = lines.begin; line < lines.end; ++line) {
      visit(line, row, top);
      if (++row == rows.new_size) row = 0, top += rows.size;
    }
  }

  // With channels enough to fill a vector, each new pixel is summed straight from its old ones.
  void by_pixel(Range lines) const {
    for_lines(lines, [&](Index line, Index row, Index top) LAMBDA {
      unrolled(rows.blend(row, floats()), [&](auto down) LAMBDA {
        const Taps taps = columns;
        const Index width = channels;
        const float* image = x + top * floats();
        float* to = y + line * new_floats();
        for (Index j = 0; j < taps.new_size; ++j, to += width) {
          unrolled(taps.blend(j, width),
                   [&](auto across) LAMBDA { blend_run(to, image, width, down, across); });
        }
      });
    });
  }

  // Otherwise one side goes after the other, in cache. Going across is the slower pass, so it is
  // done where the lines are fewer.
  void down_then_across(Range lines, const Permutations& across) const {
    Scratch<float> blended(kLines * floats());
    const float* from[kLines] = {x, x, x, x};
    for_lines(lines, [&](Index line, Index row, Index top) LAMBDA {
      const Index i = (line - lines.begin) % kLines;
      const Blend down = rows.blend(row, floats());
      if (down.count == 1 && down.weights[0] == 1) {
        from[i] = x + top * floats() + down.offset(0);
      } else {
        from[i] = blended + i * floats();
        blend_line(blended + i * floats(), x + top * floats(), floats(), down);
      }
      if (i + 1 == kLines || line + 1 == lines.end) {
        across.apply(from, y + (line - i) * new_floats(), i + 1);
      }
    });
  }

  // Old lines are resized as they come to be needed, into a ring that holds any one blend's.
  void across_then_down(Range lines, const Permutations& across, Index old_lines) const {
    const Index floats = new_floats();
    Index reach = 0, slots = 2 * kLines, done = 0;
    for (Index row = 0; row < rows.new_size; ++row) {
      const Blend down = rows.blend(row, 1);
      if (down.count) reach = std::max(reach, down.offset(down.count - 1) - down.offset(0));
    }
    while (slots <= reach + 2 * kLines) slots *= 2;
    Scratch<float> ring(slots * floats);
    Scratch<std::int32_t> places(reach + 1);
    Index oldest = 0;
    for_lines(lines, [&](Index line, Index row, Index top) LAMBDA {
      Blend down = rows.blend(row, floats);
      if (down.count) {
        const Index first = top + down.pixels[0], last = top + down.pixels[down.count - 1];
        if (first < oldest || first > done) oldest = done = first / kLines * kLines;
        for (; done <= last; done += kLines, oldest = std::max(oldest, done - slots)) {
          const float* from[kLines];
          UNROLL for (Index i = 0; i < kLines; ++i) {
            from[i] = x + std::min(done + i, old_lines - 1) * this->floats();
          }
          across.apply(from, ring + (done & (slots - 1)) * floats, kLines);
        }
      }
      for (Index t = 0; t < down.count; ++t) places[t] = (top + down.pixels[t]) & (slots - 1);
      down.pixels = places;
      blend_line(y + line * floats, ring, floats, down);
    });
  }

  static INLINE void blend_line(float* to, const float* from, Index floats, Blend down) {
    unrolled(down, [&](auto down) LAMBDA { blend_run(to, from, floats, down, kAsItIs); });
  }
};

}  // namespace

// x, then starts, pixels and weights for the height and for the width -> y
void resize(const Call& call) {
  const Array &x = call.inputs[0], &y = call.outputs[0];
  const Resizing r{x.floats(), y.floats(), {&call.inputs[1], x[1]}, {&call.inputs[4], x[2]}, x[3]};
  const Index lines = y[0] * y[1];
  const Index pieces = std::min(lines, pieces_for(x.size() + y.size(), 1 << 16, 16));
  if (r.channels >= kLanes) {
    return parallel(call, pieces, [&](Index piece) { r.by_pixel(part_of(lines, pieces, piece)); });
  }
  const Permutations across(r.columns, r.channels);
  parallel(call, pieces, [&](Index piece) {
    const Range own = part_of(lines, pieces, piece);
    y[1] <= x[1] ? r.down_then_across(own, across) : r.across_then_down(own, across, x[0] * x[1]);
  });
}

}  // namespace paddlejax::ISA
