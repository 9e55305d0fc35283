// Batch norm with a residual and an activation, over rows of channels.
#include "_batch_norm/epilogue.h"

namespace paddlejax::ISA {
namespace {

constexpr Index kBlock = 8;  // Rows whose sums stay in registers.

Index parts_for(const Array& z) { return pieces_for(z.size(), 1 << 15, 16); }

// Calls `step(part, rows)` for blocks of the rows of `z`.
template <class Step>
void for_blocks(const Call& call, const Array& z, Index block, Step step) {
  const Index rows = z.size() / z[-1], parts = parts_for(z);
  parallel(call, parts, [&](Index part) {
    const Range own = part_of(rows, parts, part, block);
    for (Index row = own.begin; row < own.end; row += block) {
      step(part, Range{row, std::min(row + block, own.end)});
    }
  });
}

// Asks for the same place in a later block. The CPU does not foresee this order.
INLINE void foresee(const float* place, Index channels) {
  prefetch(place, kBlock * channels + 256);
}

template <class Lanes>
INLINE Vector ahead(Lanes lanes, const float* from, Index channels) {
  foresee(from, channels);
  return lanes.load(from);
}

// Calls `use` with the activation as a constant, which takes the choice out of its loops.
template <class Use>
INLINE void with_constant(Activation activation, Use use) {
  using A = Activation;
  if (activation == A::kNone) use(std::integral_constant<A, A::kNone>{});
  if (activation == A::kRelu) use(std::integral_constant<A, A::kRelu>{});
  if (activation == A::kRelu6) use(std::integral_constant<A, A::kRelu6>{});
  if (activation == A::kHardswish) use(std::integral_constant<A, A::kHardswish>{});
  if (activation == A::kSilu) use(std::integral_constant<A, A::kSilu>{});
}

// The cotangent of `u`, from that of `activate(u)`.
INLINE Vector pull_back(Activation activation, Vector u, Vector d_y) {
  if (activation == Activation::kRelu) return u > 0 ? d_y : Vector{};
  if (activation == Activation::kNone) return d_y;
  if (activation == Activation::kRelu6) return (u > 0) & (u < 6) ? d_y : Vector{};
  if (activation == Activation::kHardswish) {
    return d_y * (relu6(u + 3) + ((u + 3 > 0) & (u + 3 < 6) ? u : Vector{})) * (1.0f / 6);
  }
  const Vector s = sigmoid(u);
  return d_y * fma(u * s, 1 - s, s);
}

// With room for a vector after the last channel.
std::vector<float> by_channel(const Array& array, Index channels) {
  if (!array) return {};
  std::vector<float> values(channels + kLanes, *array.floats());
  std::copy_n(array.floats(), array.size(), values.begin());
  return values;
}

}  // namespace

Norm::Norm(const Array* arrays, Index channels) {
  if (!arrays || !arrays[0]) return;
  mean = by_channel(arrays[0], channels), inverse_deviation = by_channel(arrays[1], channels);
  gain = by_channel(arrays[2], channels), shift = by_channel(arrays[3], channels);
  scale = by_channel(arrays[5], channels), offset = by_channel(arrays[6], channels);
  for (Index c = 0; c < channels; ++c) {
    inverse_deviation[c] = 1 / std::sqrt(inverse_deviation[c] + *arrays[4].floats());
    gain[c] *= inverse_deviation[c];
  }
}

void Moments::start(Index parts, Index channels) {
  parts_ = parts, channels_ = channels;
  stride_ = 3 * channels + 32;  // No two parts share a cache line.
  sums_.assign(parts * stride_, 0);
}

void Moments::add(Index part, const float* const* rows, Index count, Range columns) {
  float *counts = &sums_[part * stride_], *means = counts + channels_, *squares = means + channels_;
  const float share = 1.0f / count;
  for_vectors(columns.begin, columns.end, [&](Index c, auto lanes) {
    const Vector origin = lanes.load(rows[0] + c);
    Vector total{}, square{};
    for (Index m = 1; m < count; ++m) total += lanes.load(rows[m] + c) - origin;
    const Vector mean = fma(total, splat(share), origin);
    for (Index m = 0; m < count; ++m) {
      const Vector centred = lanes.load(rows[m] + c) - mean;
      square = fma(centred, centred, square);
    }
    const Vector before = lanes.load(counts + c), after = before + float(count);
    const Vector gap = mean - lanes.load(means + c), step = gap * (float(count) / after);
    lanes.store(counts + c, after);
    lanes.store(means + c, lanes.load(means + c) + step);
    lanes.store(squares + c, lanes.load(squares + c) + fma(step * before, gap, square));
  });
}

void Moments::finish(float* mean, float* variance) const {
  for (Index c = 0; c < channels_; ++c) {
    double count = 0, total = 0, squares = 0;
    for (Index part = 0; part < parts_; ++part) {
      const float* sums = &sums_[part * stride_ + c];
      count += sums[0], total += double(sums[0]) * sums[channels_];
    }
    const double centre = total / count;
    for (Index part = 0; part < parts_; ++part) {
      const float* sums = &sums_[part * stride_ + c];
      const double gap = sums[channels_] - centre;
      squares += sums[2 * channels_] + sums[0] * gap * gap;
    }
    mean[c] = centre, variance[c] = squares / count;
  }
}

Epilogue::Epilogue(const Array& y, const Array* arrays, Activation activation, Moments* moments)
    : channels_(y[-1]), norm_(arrays ? arrays + 2 : nullptr, channels_), moments_(moments) {
  const float* bias = arrays ? arrays[0].floats() : nullptr;
  if (!norm_.mean.empty()) {
    for (Index c = 0; c < channels_; ++c) {
      norm_.shift[c] += (double(bias ? bias[c] : 0) - norm_.mean[c]) * norm_.gain[c];
    }
  } else if (bias) {
    norm_.gain.assign(channels_ + kLanes, 1), norm_.shift = by_channel(arrays[0], channels_);
  }
  const auto data = [](const std::vector<float>& v) { return v.empty() ? nullptr : v.data(); };
  finish_ = {data(norm_.gain),  data(norm_.shift),
             data(norm_.scale), data(norm_.offset),
             y.floats(),        arrays ? arrays[1].floats() : nullptr,
             activation,        std::max<Index>(kRowBlock * channels_, 512)};
}

// z -> mean, variance
void channel_moments(const Call& call) {
  const Array& z = call.inputs[0];
  Moments moments;
  moments.start(parts_for(z), z[-1]);
  for_blocks(call, z, kRowBlock, [&](Index part, Range block) {
    const float* rows[kRowBlock];
    for (Index m = 0; m < block.size(); ++m) rows[m] = z.floats() + (block.begin + m) * z[-1];
    moments.add(part, rows, block.size(), {0, z[-1]});
  });
  moments.finish(call.outputs[0].floats(), call.outputs[1].floats());
}

// z, residual, the norm's seven; activation -> y
void batch_norm(const Call& call) {
  const float *z = call.inputs[0].floats(), *residual = call.inputs[1].floats();
  const Index channels = call.inputs[0][-1];
  const Norm norm(&call.inputs[2], channels);
  const bool rescales = !norm.scale.empty();
  float* y = call.outputs[0].floats();
  with_constant(Activation(call.options[0]), [&](auto kind) {
    for_blocks(call, call.inputs[0], kBlock, [=, &norm](Index, Range rows) {
      for_vectors(0, channels, [&](Index c, auto lanes) {
        const Vector mean = load(&norm.mean[c]), shift = load(&norm.shift[c]),
                     gain = load(&norm.gain[c]);
        const Vector scale = rescales ? load(&norm.scale[c]) : Vector{};
        const Vector offset = rescales ? load(&norm.offset[c]) : Vector{};
        for (Index i = rows.begin * channels + c; i < rows.end * channels; i += channels) {
          Vector u = fma(ahead(lanes, z + i, channels) - mean, gain, shift);
          if (residual) u += ahead(lanes, residual + i, channels);
          foresee(y + i, channels);
          u = activate(kind, u);
          lanes.store(y + i, rescales ? fma(u, scale, offset) : u);
        }
      });
    });
  });
}

// z, residual, the norm's seven, d_y; activation, training
//     -> d_z, d_residual, d_weight, d_bias, d_scale, d_offset
//
// With g the cotangent of u, and n = (z - mean) / deviation:
//
//     d_bias = sum(g)      d_weight = sum(g n)
//     d_offset = sum(d_y)  d_scale = sum(d_y activation(u))
//     d_z = gain (g - mean(g) - n mean(g n))      in training, and otherwise gain g
//
// g is kept in d_residual, or else in d_z, and may lie where d_y does.
void batch_norm_gradient(const Call& call) {
  const float *z = call.inputs[0].floats(), *residual = call.inputs[1].floats();
  const float* d_y = call.inputs[9].floats();
  const Index channels = call.inputs[0][-1], parts = parts_for(call.inputs[0]);
  const Norm norm(&call.inputs[2], channels);
  const bool training = call.options[1], rescales = !norm.scale.empty();
  const Index stride = 4 * channels + 32, count = call.inputs[0].size() / channels;
  float *d_z = call.outputs[0].floats(), *g = residual ? call.outputs[1].floats() : d_z;
  std::vector<float> partial(parts * stride), level(channels), slope(channels);

  with_constant(Activation(call.options[0]), [&](auto kind) {
    for_blocks(call, call.inputs[0], kBlock, [=, &norm, &partial](Index part, Range rows) {
      for_vectors(0, channels, [&](Index c, auto lanes) {
        const Vector mean = load(&norm.mean[c]), shift = load(&norm.shift[c]),
                     gain = load(&norm.gain[c]);
        const Vector scale = rescales ? load(&norm.scale[c]) : Vector{};
        Vector d_weight{}, d_bias{}, d_scale{}, d_offset{};
        for (Index i = rows.begin * channels + c; i < rows.end * channels; i += channels) {
          const Vector centred = ahead(lanes, z + i, channels) - mean;
          Vector u = fma(centred, gain, shift), d_u = ahead(lanes, d_y + i, channels);
          if (residual) u += ahead(lanes, residual + i, channels);
          if (rescales)
            d_scale = fma(d_u, activate(kind, u), d_scale), d_offset += d_u, d_u *= scale;
          d_u = pull_back(kind, u, d_u);
          if (training || residual) lanes.store(g + i, d_u);
          if (!training) lanes.store(d_z + i, d_u * gain);
          d_bias += d_u, d_weight = fma(d_u, centred, d_weight);
        }
        const auto add = [&](Index which, Vector sum) LAMBDA {
          float* total = &partial[part * stride + which * channels + c];
          lanes.store(total, lanes.load(total) + sum);
        };
        add(0, d_weight), add(1, d_bias);
        if (rescales) add(2, d_scale), add(3, d_offset);
      });
    });
  });
  for (Index c = 0; c < channels; ++c) {
    double sums[4] = {};
    for (Index which = 0; which < (rescales ? 4 : 2); ++which) {
      for (Index part = 0; part < parts; ++part)
        sums[which] += partial[part * stride + which * channels + c];
      if (which == 0) sums[0] *= norm.inverse_deviation[c];
      call.outputs[2 + which].floats()[c] = sums[which];
    }
    level[c] = sums[1] / count, slope[c] = -sums[0] * norm.inverse_deviation[c] / count;
  }
  if (!training) return;
  for_blocks(call, call.inputs[0], kBlock, [=, &norm, &level, &slope](Index, Range rows) {
    for_vectors(0, channels, [&](Index c, auto lanes) {
      const Vector mean = load(&norm.mean[c]), gain = load(&norm.gain[c]);
      const Vector own_level = lanes.load(&level[c]), own_slope = lanes.load(&slope[c]);
      for (Index i = rows.begin * channels + c; i < rows.end * channels; i += channels) {
        const Vector centred = ahead(lanes, z + i, channels) - mean;
        lanes.store(d_z + i,
                    fma(centred, own_slope, ahead(lanes, g + i, channels) - own_level) * gain);
      }
    });
  });
}

}  // namespace paddlejax::ISA
