// Layer norm over the last axis, centred twice like `standardized` in `xla.py`.
#include "_rows/cpu.h"

namespace paddlejax::ISA {
namespace {

struct Standardizer {
  const float* x;
  float rough = 0, rest = 0, inverse_deviation = 1;

  Standardizer(const float* row, Index length, float epsilon) : x(row) {
    rough = row_sum(length, *this) / length;
    rest = row_sum(length, *this) / length;
    const float squares = row_sum(
        length, [copy = *this](Index i, auto lanes) { return copy(i, lanes) * copy(i, lanes); });
    inverse_deviation = 1 / std::sqrt(double(squares) / length + epsilon);
  }
  template <class Lanes>
  INLINE Vector operator()(Index i, Lanes lanes) const {
    return (lanes.load(x + i) - rough - rest) * inverse_deviation;
  }
};

}  // namespace

// x, weight, bias, epsilon -> y
void layer_norm(const Call& call) {
  const Array& x = call.inputs[0];
  const float *weight = call.inputs[1].floats(), *bias = call.inputs[2].floats();
  const Index length = x[-1];
  for_rows(call, x.size() / length, length, [&](Index row) {
    const Standardizer normal(x.floats() + row * length, length, *call.inputs[3].floats());
    float* y = call.outputs[0].floats() + row * length;
    for_vectors(0, length, [=](Index i, auto lanes) {
      lanes.store(y + i, fma(normal(i, lanes), lanes.load(weight + i), lanes.load(bias + i)));
    });
  });
}

// x, weight, epsilon, d_y -> d_x, d_weight, d_bias, d_epsilon
//
// With n the standardised row and g = weight d_y:  d_x = (g - mean(g) - n mean(g n)) / deviation
void layer_norm_gradient(const Call& call) {
  const Array& x = call.inputs[0];
  const float* weight = call.inputs[1].floats();
  const Index length = x[-1], rows = x.size() / length, stride = 2 * length + 32;
  const Index parts = std::min(rows, pieces_for(x.size(), 1 << 14, 32));
  std::vector<float> partial(parts * stride);
  parallel(call, parts, [&](Index part) {
    float *d_weight = &partial[part * stride], *d_bias = d_weight + length;
    const Range own = part_of(rows, parts, part);
    for (Index row = own.begin; row < own.end; ++row) {
      const Standardizer normal(x.floats() + row * length, length, *call.inputs[2].floats());
      const float* d_y = call.inputs[3].floats() + row * length;
      float* d_x = call.outputs[0].floats() + row * length;
      const auto g = [=](Index i, auto lanes) {
        return lanes.load(weight + i) * lanes.load(d_y + i);
      };
      const float level = row_sum(length, g) / length;
      const float moment =
          row_sum(length, [=](Index i, auto lanes) { return g(i, lanes) * normal(i, lanes); });
      for_vectors(0, length, [=](Index i, auto lanes) {
        const Vector n = normal(i, lanes), own_d_y = lanes.load(d_y + i);
        lanes.store(d_x + i,
                    (g(i, lanes) - level - n * (moment / length)) * normal.inverse_deviation);
        lanes.store(d_weight + i, fma(own_d_y, n, lanes.load(d_weight + i)));
        lanes.store(d_bias + i, own_d_y + lanes.load(d_bias + i));
      });
      d_bias[length] -= moment * normal.inverse_deviation * normal.inverse_deviation / 2;
    }
  });
  for (Index part = 1; part < parts; ++part) {
    for_vectors(0, 2 * length + 1, [&](Index i, auto lanes) {
      lanes.store(&partial[i], lanes.load(&partial[i]) + lanes.load(&partial[part * stride + i]));
    });
  }
  std::copy_n(&partial[0], length, call.outputs[1].floats());
  std::copy_n(&partial[length], length, call.outputs[2].floats());
  *call.outputs[3].floats() = partial[2 * length];
}

}  // namespace paddlejax::ISA
