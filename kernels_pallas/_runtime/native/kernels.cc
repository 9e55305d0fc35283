// Every kernel, by the name that Python calls it.
#include "_runtime/native/call.h"

// clang-format off
#define FOR_EACH_KERNEL(DO) \
  DO(attention) \
  DO(attention_gradient) \
  DO(batch_norm) \
  DO(batch_norm_gradient) \
  DO(channel_moments) \
  DO(convolution) \
  DO(convolution_input_gradient) \
  DO(convolution_weight_gradient) \
  DO(cross_entropy_gradient) \
  DO(cross_entropy_sums) \
  DO(layer_norm) \
  DO(layer_norm_gradient) \
  DO(linear_cross_entropy) \
  DO(max_pool) \
  DO(max_pool_gradient) \
  DO(recurrence) \
  DO(recurrence_gradient) \
  DO(resize) \
  DO(softmax) \
  DO(softmax_jacobian) \
  DO(sparse_matmul)
// clang-format on

#define DECLARE(name) void name(const Call&);
#define LIST(name) {#name, name},

namespace paddlejax::ISA {

FOR_EACH_KERNEL(DECLARE)

extern const NamedKernel kernels[] = {FOR_EACH_KERNEL(LIST){nullptr, nullptr}};

}  // namespace paddlejax::ISA
