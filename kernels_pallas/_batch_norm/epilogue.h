// What follows a convolution, done to its result while that is in the registers or the cache.
#pragma once

#include "_runtime/native/matmul.h"

namespace paddlejax::ISA {

// u = (z - mean) * gain + shift, where gain = weight / sqrt(variance + epsilon), and after the
// activation y = a * scale + offset. Each has a value for each channel, or is empty.
struct Norm {
  std::vector<float> mean, inverse_deviation, gain, shift, scale, offset;

  // From seven arrays in a row: the mean, variance, weight, bias and epsilon, of which all or none
  // are there, and the scale and the offset, likewise. One value may stand for every channel's.
  Norm(const Array* arrays, Index channels);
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

// y = activation(norm(z + bias) + residual) * scale + offset, or else z + bias and its moments.
class Epilogue {
 public:
  // From nine arrays in a row, if any: the bias, the residual, and a norm's seven.
  Epilogue(const Array& y, const Array* arrays, Activation activation, Moments* moments);
  Epilogue(const Epilogue&) = delete;

  const Finish& finish() const { return finish_; }
  void start(Index parts) const {
    if (moments_) moments_->start(parts, channels_);
  }
  // Takes note of finished rows.
  void done(Index part, float* const* rows, Index count, Range columns) const {
    if (moments_) moments_->add(part, rows, count, columns);
  }

 private:
  Index channels_;
  Norm norm_;
  Moments* moments_;
  Finish finish_;
};

}  // namespace paddlejax::ISA
