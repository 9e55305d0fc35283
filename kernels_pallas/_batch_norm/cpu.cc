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

}  // namespace

Norm::Norm(const Array* arrays) : mean(arrays[0].floats()), shift(arrays[3].floats()) {
  const Index channels = arrays[0].size();
  inverse_deviation.resize(channels), gain.resize(channels);
  for (Index c = 0; c < channels; ++c) {
    inverse_deviation[c] = 1 / std::sqrt(arrays[1].floats()[c] + *arrays[4].floats());
    gain[c] = inverse_deviation[c] * arrays[2].floats()[c];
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

void Epilogue::apply(Index part, float* const* rows, Index count, Range columns) const {
  const auto normalize = [&](auto kind) {
    const float *extra = residual, *first = y;
    const Index next = count * channels;
    for_vectors(columns.begin, columns.end, [&](Index c, auto lanes) {
      const auto of = [&](const float* values) {
        return values ? lanes.load(values + c) : Vector{};
      };
      const Vector centre = of(norm.mean) - of(bias), shift = of(norm.shift);
      const Vector gain = norm.mean ? of(norm.gain.data()) : splat(1);
      for (Index m = 0; m < count; ++m) {
        float* z = rows[m] + c;
        Vector u = fma(lanes.load(z) - centre, gain, shift);
        if (extra) {
          u += lanes.load(extra + (z - first));
          prefetch(extra + (z - first), next);
        }
        prefetch(z, next);
        lanes.store(z, activate(kind, u));
      }
    });
  };
  if (bias || norm.mean) with_constant(activation, normalize);
  if (moments) moments->add(part, rows, count, columns);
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

// z, residual, the norm's five; activation -> y
void batch_norm(const Call& call) {
  const float *z = call.inputs[0].floats(), *residual = call.inputs[1].floats();
  const Norm norm(&call.inputs[2]);
  const auto activation = Activation(call.options[0]);
  const Index channels = call.inputs[0][-1];
  float* y = call.outputs[0].floats();
  with_constant(activation, [&](auto kind) {
    for_blocks(call, call.inputs[0], kBlock, [=, &norm](Index, Range rows) {
      for_vectors(0, channels, [&](Index c, auto lanes) {
        const Vector mean = lanes.load(norm.mean + c), shift = lanes.load(norm.shift + c);
        const Vector gain = lanes.load(&norm.gain[c]);
        for (Index i = rows.begin * channels + c; i < rows.end * channels; i += channels) {
          Vector u = fma(ahead(lanes, z + i, channels) - mean, gain, shift);
          if (residual) u += ahead(lanes, residual + i, channels);
          foresee(y + i, channels);
          lanes.store(y + i, activate(kind, u));
        }
      });
    });
  });
}

// z, residual, the norm's five, d_y; activation, training -> d_z, d_residual, d_weight, d_bias
//
// With g the cotangent of u, and n = (z - mean) / deviation:
//
//     d_bias = sum(g)      d_weight = sum(g n)
//     d_z = gain (g - mean(g) - n mean(g n))      in training, and otherwise gain g
//
// g is kept in d_residual, or else in d_z, and may lie where d_y does.
void batch_norm_gradient(const Call& call) {
  const float *z = call.inputs[0].floats(), *residual = call.inputs[1].floats();
  const float* d_y = call.inputs[7].floats();
  const Norm norm(&call.inputs[2]);
  const auto activation = Activation(call.options[0]);
  const bool training = call.options[1];
  const Index channels = call.inputs[0][-1], parts = parts_for(call.inputs[0]);
  const Index stride = 2 * channels + 32, count = call.inputs[0].size() / channels;
  float *d_z = call.outputs[0].floats(), *g = residual ? call.outputs[1].floats() : d_z;
  std::vector<float> partial(parts * stride), level(channels), slope(channels);

  with_constant(activation, [&](auto kind) {
    for_blocks(call, call.inputs[0], kBlock, [=, &norm, &partial](Index part, Range rows) {
      float* sums = &partial[part * stride];
      for_vectors(0, channels, [&](Index c, auto lanes) {
        const Vector mean = lanes.load(norm.mean + c), shift = lanes.load(norm.shift + c);
        const Vector gain = lanes.load(&norm.gain[c]);
        Vector total{}, moment{};
        for (Index i = rows.begin * channels + c; i < rows.end * channels; i += channels) {
          const Vector centred = ahead(lanes, z + i, channels) - mean;
          Vector u = fma(centred, gain, shift);
          if (residual) u += ahead(lanes, residual + i, channels);
          const Vector d_u = pull_back(kind, u, ahead(lanes, d_y + i, channels));
          lanes.store(g + i, d_u);
          total += d_u, moment = fma(d_u, centred, moment);
        }
        lanes.store(sums + c, lanes.load(sums + c) + total);
        lanes.store(sums + channels + c, lanes.load(sums + channels + c) + moment);
      });
    });
  });
  for (Index c = 0; c < channels; ++c) {
    double total = 0, moment = 0;
    for (Index part = 0; part < parts; ++part) {
      total += partial[part * stride + c], moment += partial[part * stride + channels + c];
    }
    call.outputs[2].floats()[c] = moment *= norm.inverse_deviation[c];
    call.outputs[3].floats()[c] = total;
    level[c] = total / count, slope[c] = -moment * norm.inverse_deviation[c] / count;
  }
  for_blocks(call, call.inputs[0], kBlock, [=, &norm, &level, &slope](Index, Range rows) {
    for_vectors(0, channels, [&](Index c, auto lanes) {
      const Vector mean = lanes.load(norm.mean + c), gain = lanes.load(&norm.gain[c]);
      const Vector own_level = lanes.load(&level[c]), own_slope = lanes.load(&slope[c]);
      for (Index i = rows.begin * channels + c; i < rows.end * channels; i += channels) {
        Vector d_u = ahead(lanes, g + i, channels);
        if (training) d_u = fma(ahead(lanes, z + i, channels) - mean, own_slope, d_u - own_level);
        lanes.store(d_z + i, d_u * gain);
      }
    });
  });
}

}  // namespace paddlejax::ISA
