// A convolution, and each phase of its input's gradient, as one kind of sum:
//
//     result(n, i, j) = sum over taps of source(n, i * step.y + tap.y, j * step.x + tap.x) @ weight
//
// Channels are last, and the source is zero outside its image.
#pragma once

#include "_batch_norm/epilogue.h"

namespace paddlejax::ISA {

struct Point {
  Index y, x;
};

struct Tap : Point {
  Index index;  // In the kernel, row by row. A sweep's taps ascend in it.
};

struct Sweep {
  const float* source;
  Index batch, channels;
  Point image, count, step;
  std::vector<Tap> taps;
  float* result;
  Index result_channels, image_stride;
  Point stride;  // Of the result, in floats.

  Index lines() const { return batch * count.y; }
  Index pixels() const { return lines() * count.x; }
  Index tap_count() const { return taps.size(); }
  float* result_at(Index n, Index i, Index j) const {
    return result + n * image_stride + i * stride.y + j * stride.x;
  }
  // The corners of the box around the taps.
  Point least() const;
  Point most() const;
};

// As `part_of`, but the larger parts come first, so that threads which take them in turn end
// together even if each part has only a line or two.
inline Range share_of(Index total, Index parts, Index part) {
  const auto begin = [=](Index i) { return i * (total / parts) + std::min(i, total % parts); };
  return {begin(part), begin(part + 1)};
}

// Calls `use` with some lines of a sweep at a time, up to about `pixels` pixels. It gets each
// pixel's place in the source and in the result, and each tap's offset from the former. The source
// is copied with its zeros only if some tap leaves the image, or to stagger its pixels.
void for_patches(const Sweep& sweep, Range lines, Index pixels,
                 const std::function<void(Rows)>& use);

// In these, row `channel * taps + tap` of `weight` has a column for each of the result's channels.
// A weight's gradient is `[result channels][channels / groups][taps]`, and reads the sweep's
// result.
void direct(const Call& call, const Sweep& sweep, Columns weight, Index groups,
            const Epilogue& epilogue);
void direct_weight_gradient(const Call& call, const Sweep& sweep, Index groups, float* d_weight);

// With a group for each channel. `weight` is `[channels][kernel_size]`.
void depthwise(const Call& call, const Sweep& sweep, const float* weight, Index kernel_size,
               const Epilogue& epilogue);
void depthwise_weight_gradient(const Call& call, const Sweep& sweep, float* d_weight);

// These give false if the method does not serve, does not pay, or met a value that is not finite.
bool winograd(const Call& call, const Sweep& sweep, Columns weight, const Epilogue& epilogue);
bool winograd_weight_gradient(const Call& call, const Sweep& sweep, float* d_weight);

// to[j][i] = the sum over parts of partial[part][i][j], where `partial` is overwritten.
void sum_transposed(const Call& call, float* partial, Index parts, Index rows, Index columns,
                    float* to);

}  // namespace paddlejax::ISA
