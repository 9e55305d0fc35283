// Cross-entropy. Each row's own values are columns `[..., 1]`.
#include "_cross_entropy/terms.h"

namespace paddlejax::ISA {

// logits, origin; smooth -> maximum, sum_exp, sum_offset
void cross_entropy_sums(const Call& call) {
  const Array& x = call.inputs[0];
  for_rows(call, x.size() / x[-1], x[-1], [&](Index row) {
    const RowSums sums(x.floats() + row * x[-1], x[-1], value_at(call.inputs[1], x, row),
                       call.options[0]);
    call.outputs[0].floats()[row] = sums.maximum;
    call.outputs[1].floats()[row] = sums.sum_exp;
    call.outputs[2].floats()[row] = sums.sum_offset;
  });
}

// logits, targets, maximum, scale, floor, peak -> d_logits
void cross_entropy_gradient(const Call& call) {
  const Array& x = call.inputs[0];
  for_rows(call, x.size() / x[-1], x[-1], [&](Index row) {
    const auto own = [&](Index input) { return value_at(call.inputs[input], x, row); };
    RowGradient{own(2), own(3), own(4), own(5)}.write(
        x.floats() + row * x[-1], x[-1], value_at<std::int32_t>(call.inputs[1], x, row),
        call.outputs[0].floats() + row * x[-1]);
  });
}

}  // namespace paddlejax::ISA
