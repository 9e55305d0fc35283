// The softmax of `terms.py`. A row stays in the cache for its three passes.
#include "_rows/cpu.h"

namespace paddlejax::ISA {
namespace {

// How many of a row's keys are not hidden by the causal mask.
Index visible(const Array& last_key, const Array& x, Index row) {
  return last_key ? std::clamp<Index>(value_at<std::int32_t>(last_key, x, row) + 1, 0, x[-1])
                  : x[-1];
}

template <class Lanes>
INLINE Integers load_flags(const std::int8_t* from, Lanes lanes) {
  Bytes bytes{};
  std::memcpy(&bytes, from, lanes.count);
  return widen(bytes) != 0;
}

}  // namespace

// x, scale, mask, last_key -> y. The mask has every key, as floats to add or as bytes to test.
void softmax(const Call& call) {
  const Array &x = call.inputs[0], &mask = call.inputs[2];
  const Index keys = x[-1];
  for_rows(call, x.size() / keys, keys, [&](Index row) {
    const float* from = x.floats() + row * keys;
    float* y = call.outputs[0].floats() + row * keys;
    const Vector scale = splat(value_at(call.inputs[1], x, row));
    const Index length = visible(call.inputs[3], x, row),
                at = mask ? row_of(mask, x, row) * keys : 0;
    const auto keep_scores = [&](auto masked) {
      return row_maximum(length, [=](Index i, auto lanes) {
        const Vector score = masked(lanes.load(from + i) * scale, i, lanes);
        lanes.store(y + i, score);
        return score;
      });
    };
    const float* added = mask.floats();
    const auto* flags = static_cast<const std::int8_t*>(mask.data);
    const float most = !mask ? keep_scores([](Vector s, Index, auto) { return s; })
                       : mask.item_bytes == 4
                           ? keep_scores([=](Vector s, Index i, auto lanes) {
                               return s + lanes.load(added + at + i);
                             })
                           : keep_scores([=](Vector s, Index i, auto lanes) {
                               return load_flags(flags + at + i, lanes) ? s : splat(-kInfinity);
                             });
    const float total = row_sum(length, [=](Index i, auto lanes) {
      const Vector weight = exp(lanes.load(y + i) - most);
      lanes.store(y + i, weight);
      return weight;
    });
    const float factor = 1 / (total + 1e-30f);
    for_vectors(0, length,
                [=](Index i, auto lanes) { lanes.store(y + i, lanes.load(y + i) * factor); });
    std::fill(y + length, y + keys, 0 * factor);
  });
}

// y, vector, scale, last_key -> scale y (vector - sum(y vector))
void softmax_jacobian(const Call& call) {
  const Array& weights = call.inputs[0];
  const Index keys = weights[-1];
  for_rows(call, weights.size() / keys, keys, [&](Index row) {
    const float *y = weights.floats() + row * keys, *v = call.inputs[1].floats() + row * keys;
    float* result = call.outputs[0].floats() + row * keys;
    const float scale = value_at(call.inputs[2], weights, row);
    const Index length = visible(call.inputs[3], weights, row);
    const float mean =
        row_sum(length, [=](Index i, auto lanes) { return lanes.load(y + i) * lanes.load(v + i); });
    for_vectors(0, length, [=](Index i, auto lanes) {
      lanes.store(result + i, scale * lanes.load(y + i) * (lanes.load(v + i) - mean));
    });
    std::fill(result + length, result + keys, 0.0f);
  });
}

}  // namespace paddlejax::ISA
