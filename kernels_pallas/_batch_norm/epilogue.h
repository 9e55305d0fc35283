// What follows a convolution, done to each block of its result while that is in the cache.
#pragma once

#include "_runtime/native/matmul.h"

namespace paddlejax::ISA {

// In the order of `ACTIVATIONS` in `activations.py`.
enum class Activation { kNone, kRelu, kRelu6, kHardswish, kSilu };

INLINE Vector relu6(Vector u) { return at_most(at_least(u, Vector{}), splat(6)); }

INLINE Vector activate(Activation activation, Vector u) {
  if (activation == Activation::kRelu) return at_least(u, Vector{});
  if (activation == Activation::kNone) return u;
  if (activation == Activation::kRelu6) return relu6(u);
  return u * (activation == Activation::kSilu ? sigmoid(u) : relu6(u + 3) * (1.0f / 6));
}

// u = (z - mean) * gain + shift, where gain = weight / sqrt(variance + epsilon).
struct Norm {
  const float *mean = nullptr, *shift = nullptr;
  std::vector<float> inverse_deviation, gain;

  Norm() = default;
  // From five arrays in a row: the mean, variance, weight, bias and epsilon. All or none are there.
  explicit Norm(const Array* arrays);
};

// Each channel's mean and variance, from blocks of rows that several threads add. A block is
// centred on its own mean, and blocks are joined by the pairwise update of Chan, Golub and LeVeque
// (1983), "Algorithms for Computing the Sample Variance: Analysis and Recommendations".
class Moments {
 public:
  void start(Index parts, Index channels);
  void add(Index part, const float* const* rows, Index count, Range columns);
  void finish(float* mean, float* variance) const;

 private:
  Index parts_ = 0, channels_ = 0, stride_ = 0;
  std::vector<float> sums_;  // For each part the counts, the means and the sums of squares.
};

// y = activation(norm(z + bias) + residual) in place, or else z + bias and its moments.
struct Epilogue {
  float* y = nullptr;
  Index channels = 0;
  const float *bias = nullptr, *residual = nullptr;
  Norm norm;
  Activation activation = Activation::kNone;
  Moments* moments = nullptr;

  void start(Index parts) const {
    if (moments) moments->start(parts, channels);
  }
  void apply(Index part, float* const* rows, Index count, Range columns) const;
};

}  // namespace paddlejax::ISA
