// The library's door: one handler of XLA's foreign function interface, which runs any kernel.
#include "xla/ffi/api/ffi.h"

#include <exception>

#include "_runtime/native/call.h"

namespace paddlejax {
namespace {

namespace ffi = xla::ffi;

const NamedKernel* selected = nullptr;

Array array_of(const ffi::AnyBuffer& buffer) {
  return {buffer.untyped_data(), buffer.dimensions().begin(), Index(buffer.dimensions().size()),
          Index(ffi::ByteWidth(buffer.element_type()))};
}

// `given` and `wanted` have a 1 for each operand and result that is there, and a 0 for each None.
ffi::Error run(ffi::ThreadPool pool, ffi::RemainingArgs inputs, ffi::RemainingRets outputs,
               std::string_view kernel, ffi::Span<const Index> options,
               ffi::Span<const Index> given, ffi::Span<const Index> wanted) {
  try {
    Call call{{}, {}, options.begin(), pool.num_threads(), nullptr};
    call.schedule = [&pool](std::function<void()> task) { pool.Schedule(std::move(task)); };
    std::size_t input = 0, output = 0;
    for (Index is_there : given) {
      call.inputs.push_back(is_there ? array_of(*inputs.get<ffi::AnyBuffer>(input++)) : Array{});
    }
    for (Index is_there : wanted) {
      const Array array = is_there ? array_of(**outputs.get<ffi::AnyBuffer>(output++)) : Array{};
      advise_huge_pages(array.data, array.size() * array.item_bytes);
      call.outputs.push_back(array);
    }
    find_kernel(selected, kernel)(call);
    return ffi::Error::Success();
  } catch (const std::exception& error) {
    return ffi::Error::Internal("paddlejax's " + std::string(kernel) + " failed: " + error.what());
  }
}

}  // namespace
}  // namespace paddlejax

#pragma GCC visibility push(default)

// Says whether this CPU has the instruction set, and if so uses it from now on.
extern "C" int paddlejax_select(const char* instruction_set) {
  const paddlejax::NamedKernel* kernels = paddlejax::kernels_for(instruction_set);
  if (kernels) paddlejax::selected = kernels;
  return kernels != nullptr;
}

XLA_FFI_DEFINE_HANDLER_SYMBOL(paddlejax_run, paddlejax::run,
                              xla::ffi::Ffi::Bind()
                                  .Ctx<xla::ffi::ThreadPool>()
                                  .RemainingArgs()
                                  .RemainingRets()
                                  .Attr<std::string_view>("kernel")
                                  .Attr<xla::ffi::Span<const std::int64_t>>("options")
                                  .Attr<xla::ffi::Span<const std::int64_t>>("given")
                                  .Attr<xla::ffi::Span<const std::int64_t>>("wanted"));

#pragma GCC visibility pop
