// What is done to a tile of sums before it leaves the registers:
//
//     y = activation(z * gain + shift + residual) * scale + offset
#pragma once

#include "_runtime/native/vector.h"

namespace paddlejax::ISA {

// In the order of `ACTIVATIONS` in `activations.py`.
enum class Activation { kNone, kRelu, kRelu6, kHardswish, kSilu };

INLINE Vector relu6(Vector u) { return at_most(at_least(u, Vector{}), splat(6)); }

INLINE Vector activate(Activation activation, Vector u) {
  if (activation == Activation::kRelu) return at_least(u, Vector{});
  if (activation == Activation::kNone) return u;
  if (activation == Activation::kRelu6) return relu6(u);
  if (activation == Activation::kSilu) return u * sigmoid(u);
  return u * at_most(at_least(fma(u, splat(1.0f / 6), splat(0.5f)), Vector{}), splat(1));
}

// Too long to repeat for each register of each tile.
__attribute__((noinline)) inline void silu_in_place(Vector* u, Index count) {
  for (Index i = 0; i < count; ++i) u[i] = activate(Activation::kSilu, u[i]);
}

// Sums for `count` columns, from `column` on, of the rows that begin at `rows[m]`.
template <int Height, int Vectors>
struct Tile {
  Vector sums[Height][Vectors];
  float* const* rows;
  Index column, count;

  // Calls `step(sum, m, c)` for each vector, whose first column is `c`.
  template <class Step>
  INLINE void each(Step step) {
    UNROLL for (int v = 0; v < Vectors; ++v) {
      UNROLL for (int m = 0; m < Height; ++m) step(sums[m][v], m, column + v * kLanes);
    }
  }

  // Calls `step(sum, place, lanes)` for each vector. The last row comes first, so a tile with too
  // few rows can repeat the pointer of an earlier one.
  template <class Step>
  INLINE void each_place(Step step) {
    const auto all = [&](auto last) LAMBDA {
      UNROLL for (int m = Height - 1; m >= 0; --m) {
        float* place = rows[m] + column;
        UNROLL for (int v = 0; v < Vectors - 1; ++v, place += kLanes)
            step(sums[m][v], place, Whole{});
        step(sums[m][Vectors - 1], place, last);
      }
    };
    count == Vectors* kLanes ? all(Whole{}) : all(Part{count - (Vectors - 1) * kLanes});
  }

  INLINE void store() {
    each_place([](Vector sum, float* place, auto lanes) LAMBDA { lanes.store(place, sum); });
  }
};

struct Finish {
  // A value for each column, and room for a vector after the last. Either pair may be null.
  const float *gain = nullptr, *shift = nullptr, *scale = nullptr, *offset = nullptr;
  const float *result = nullptr, *residual = nullptr;  // Laid out alike.
  Activation activation = Activation::kNone;
  Index ahead = 0;  // From a place in the result to one that is written soon.

  template <int Height, int Vectors>
  INLINE void apply(Tile<Height, Vectors>& tile) const {
    const auto affine = [&](const float* times, const float* plus) LAMBDA {
      tile.each([=](Vector& u, int, Index c)
                    LAMBDA { u = fma(u, load(times + c), load(plus + c)); });
    };
    const auto activate_all = [&](Activation kind) LAMBDA {
      tile.each([=](Vector& u, int, Index) LAMBDA { u = activate(kind, u); });
    };
    if (gain) affine(gain, shift);
    if (residual) {
      tile.each_place([&](Vector& u, const float* place, auto lanes) LAMBDA {
        u += lanes.load(residual + (place - result));
        prefetch(residual + (place - result), ahead);
      });
    }
    if (activation == Activation::kRelu) {
      activate_all(Activation::kRelu);
    } else if (activation == Activation::kHardswish) {
      activate_all(Activation::kHardswish);
    } else if (activation == Activation::kRelu6) {
      activate_all(Activation::kRelu6);
    } else if (activation == Activation::kSilu) {
      Vector copy[Height * Vectors], *next = copy;
      tile.each([&](Vector& u, int, Index) LAMBDA { *next++ = u; });
      silu_in_place(next = copy, Height * Vectors);
      tile.each([&](Vector& u, int, Index) LAMBDA { u = *next++; });
    }
    if (scale) affine(scale, offset);
  }
};

}  // namespace paddlejax::ISA
