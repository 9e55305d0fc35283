// Convolution and its two gradients. Each takes the windows and then the groups as its options.
// Images are `[batch, ..., channels]`, and the weight is `[out, in / groups, ...]`.
#include "_convolution/sweep.h"
#include "_runtime/native/windows.h"

namespace paddlejax::ISA {
namespace {

Sweep forward_sweep(const Windows& w, const Array& x, const Array& y) {
  Sweep sweep{x.floats(),
              x[0],
              x[-1],
              {w.y.image, w.x.image},
              {w.y.output, w.x.output},
              {w.y.stride, w.x.stride},
              {},
              y.floats(),
              y[-1],
              y.size() / y[0],
              {w.x.output * y[-1], y[-1]}};
  for (Index t = 0; t < w.taps(); ++t) {
    sweep.taps.push_back({{w.y.pixel(0, t / w.x.kernel), w.x.pixel(0, t % w.x.kernel)}, t});
  }
  return sweep;
}

// The pixels `phase + i * stride` of the input are read by the same kernel positions, of windows
// `i` plus a fixed shift. So their gradient is a convolution at stride 1 with those positions.
Sweep backward_sweep(const Windows& w, const Array& d_y, const Array& d_x, Point phase) {
  const Index channels = d_x[-1], line = w.x.image * channels;
  Sweep sweep{
      d_y.floats(),
      d_y[0],
      d_y[-1],
      {w.y.output, w.x.output},
      {ceil_div(w.y.image - phase.y, w.y.stride), ceil_div(w.x.image - phase.x, w.x.stride)},
      {1, 1},
      {},
      d_x.floats() + phase.y * line + phase.x * channels,
      channels,
      w.y.image * line,
      {w.y.stride * line, w.x.stride * channels}};
  for (Index t = 0; t < w.taps(); ++t) {
    const Index y = phase.y - w.y.pixel(0, t / w.x.kernel),
                x = phase.x - w.x.pixel(0, t % w.x.kernel);
    if (y % w.y.stride == 0 && x % w.x.stride == 0) {
      sweep.taps.push_back({{y / w.y.stride, x / w.x.stride}, t});
    }
  }
  return sweep;
}

bool is_depthwise(const Sweep& sweep, Index groups) {
  return groups > 1 && groups == sweep.channels && groups == sweep.result_channels;
}

// `row_of(channel)` is where the weights of a source's channel would be for the result's channel 0.
template <class RowOf>
void run(const Call& call, const Sweep& sweep, const float* weight, Index kernel_size, Index groups,
         Index column_stride, RowOf row_of, const Epilogue& epilogue) {
  if (is_depthwise(sweep, groups)) return depthwise(call, sweep, weight, kernel_size, epilogue);
  Scratch<Index> offsets(sweep.channels * sweep.tap_count());
  for (Index c = 0, k = 0; c < sweep.channels; ++c) {
    const Index row = row_of(c);
    for (const Tap& tap : sweep.taps) offsets[k++] = row + tap.index;
  }
  const Columns columns{weight, offsets, column_stride};
  if (groups == 1 && winograd(call, sweep, columns, epilogue)) return;
  direct(call, sweep, columns, groups, epilogue);
}

}  // namespace

// x, weight, bias, residual, a norm's seven; activation -> y, and if wanted its mean and variance
void convolution(const Call& call) {
  const Windows windows(call.options);
  const Index groups = call.options[Windows::kOptions], taps = windows.taps();
  const Array &weight = call.inputs[1], &y = call.outputs[0];
  Moments moments;
  const Epilogue epilogue(y, &call.inputs[2], Activation(call.options[Windows::kOptions + 1]),
                          call.outputs[1] ? &moments : nullptr);
  const Index inputs = weight[1];
  const auto row_of = [=](Index c) { return (groups == 1 ? c : c % inputs) * taps; };
  run(call, forward_sweep(windows, call.inputs[0], y), weight.floats(), taps, groups, inputs * taps,
      row_of, epilogue);
  if (call.outputs[1]) moments.finish(call.outputs[1].floats(), call.outputs[2].floats());
}

// d_y, weight -> d_x
void convolution_input_gradient(const Call& call) {
  const Windows w(call.options);
  const Array& weight = call.inputs[1];
  const Index groups = call.options[Windows::kOptions], outputs = weight[0] / groups;
  const Index filter = weight[1] * w.taps();
  const auto row_of = [=](Index o) { return (groups == 1 ? o : o - o / outputs) * filter; };
  const Epilogue nothing(call.outputs[0], nullptr, Activation::kNone, nullptr);
  for (Index y = 0; y < std::min(w.y.stride, w.y.image); ++y) {
    for (Index x = 0; x < std::min(w.x.stride, w.x.image); ++x) {
      const Sweep sweep = backward_sweep(w, call.inputs[0], call.outputs[0], {y, x});
      run(call, sweep, weight.floats(), w.taps(), groups, w.taps(), row_of, nothing);
    }
  }
}

// x, d_y -> d_weight
void convolution_weight_gradient(const Call& call) {
  const Index groups = call.options[Windows::kOptions];
  const Sweep sweep = forward_sweep(Windows(call.options), call.inputs[0], call.inputs[1]);
  float* d_weight = call.outputs[0].floats();
  if (is_depthwise(sweep, groups)) return depthwise_weight_gradient(call, sweep, d_weight);
  if (groups == 1 && winograd_weight_gradient(call, sweep, d_weight)) return;
  direct_weight_gradient(call, sweep, groups, d_weight);
}

}  // namespace paddlejax::ISA
