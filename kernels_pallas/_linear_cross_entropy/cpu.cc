// The summed cross-entropy of a projection together with its gradients, a block of rows at a time.
#include "_cross_entropy/terms.h"
#include "_runtime/native/matmul.h"

namespace paddlejax::ISA {

// x, weight, bias, targets, shares, smoothing; rows in a block -> losses, d_x, d_weight, d_bias
//
// The gradients are those of sum(shares * losses). A row whose target is below 0 must be zeros.
void linear_cross_entropy(const Call& call) {
  const Array &x = call.inputs[0], &weight = call.inputs[1];
  const float *bias = call.inputs[2].floats(), *shares = call.inputs[4].floats();
  const auto* targets = static_cast<const std::int32_t*>(call.inputs[3].data);
  const float smoothing = *call.inputs[5].floats();
  const Index features = weight[0], classes = weight[1], block = call.options[0];
  const Index pitch = round_up(classes, 32) + 16;
  const Matrix w{weight.floats(), features, classes, classes};
  Scratch logits(block * pitch);
  for (Index first = 0; first < x[0]; first += block) {
    const Index rows = std::min(block, x[0] - first);
    const Matrix inputs{x.floats() + first * features, rows, features, features};
    const Matrix scores{logits, rows, classes, pitch};
    matmul(call, inputs, w, scores);
    for_rows(call, rows, classes, [&](Index row) {
      float* z = logits + row * pitch;
      if (bias) {
        for_vectors(0, classes, [=](Index i, auto lanes) {
          lanes.store(z + i, lanes.load(z + i) + lanes.load(bias + i));
        });
      }
      const Index target = targets[first + row];
      const float picked = z[std::max<Index>(target, 0)], share = shares[first + row];
      const RowSums sums(z, classes, std::isfinite(picked) ? picked : 0, smoothing != 0);
      const float loss =
          sums.maximum - picked + std::log(sums.sum_exp) - smoothing * sums.sum_offset / classes;
      call.outputs[0].floats()[first + row] = target < 0 ? 0 : loss;
      RowGradient{sums.maximum, share / sums.sum_exp, -share * smoothing / classes,
                  share * (1 - smoothing)}
          .write(z, classes, target, z);
    });
    matmul(call, scores, w.transposed(),
           {call.outputs[1].floats() + first * features, rows, features, features});
    matmul(call, inputs.transposed(), scores,
           {call.outputs[2].floats(), features, classes, classes}, first > 0);
    if (bias) sum_rows(call, scores, call.outputs[3].floats(), first > 0);
  }
}

}  // namespace paddlejax::ISA
