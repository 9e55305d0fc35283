// Threads, memory and the choice of instruction set. Built for any CPU of the architecture.
#include "_runtime/native/call.h"

#include <sys/mman.h>

#include <atomic>
#include <exception>
#include <memory>
#include <new>
#include <stdexcept>
#include <string>
#include <thread>

namespace paddlejax {

#if defined(__x86_64__)
namespace avx512 {
extern const NamedKernel kernels[];
}
namespace avx2 {
extern const NamedKernel kernels[];
}

const NamedKernel* kernels_for(std::string_view instruction_set) {
  const bool has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  const bool has_avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                          __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq");
  if (instruction_set == "avx512" && has_avx512) return avx512::kernels;
  return instruction_set == "avx2" && has_avx2 ? avx2::kernels : nullptr;
}
#else
namespace neon {
extern const NamedKernel kernels[];
}

const NamedKernel* kernels_for(std::string_view instruction_set) {
  return instruction_set == "neon" ? neon::kernels : nullptr;
}
#endif

Kernel find_kernel(const NamedKernel* kernels, std::string_view name) {
  for (; kernels->name; ++kernels) {
    if (name == kernels->name) return kernels->kernel;
  }
  throw std::invalid_argument("No kernel is named " + std::string(name));
}

namespace {

// Shared, since a helper may start after every piece is done and the call has returned.
struct Job {
  Index pieces;
  const std::function<void(Index)>* piece;
  std::atomic<Index> next{0}, done{0};
  std::atomic<bool> failed{false};
  std::exception_ptr failure;

  void work() {
    for (Index i; (i = next.fetch_add(1, std::memory_order_relaxed)) < pieces;) {
      try {
        (*piece)(i);
      } catch (...) {
        if (!failed.exchange(true)) failure = std::current_exception();
      }
      done.fetch_add(1, std::memory_order_release);
    }
  }
};

constexpr std::align_val_t kCacheLine{64};
constexpr std::uintptr_t kHugePage = 2 << 20;
#if defined(__SANITIZE_ADDRESS__)
constexpr std::size_t kMostKeptBytes = 0;  // Each block then has its exact size.
#else
constexpr std::size_t kMostKeptBytes = 20 << 20;
#endif

struct Free {
  void operator()(void* data) const { ::operator delete(data, kCacheLine); }
};

struct Block {
  std::unique_ptr<void, Free> data;
  std::size_t bytes = 0;
};

thread_local std::vector<Block> blocks;
thread_local std::size_t blocks_taken = 0;

}  // namespace

void parallel(const Call& call, Index pieces, const std::function<void(Index)>& piece) {
  if (pieces == 1 || call.threads <= 1) {
    for (Index i = 0; i < pieces; ++i) piece(i);
    return;
  }
  const auto job = std::make_shared<Job>();
  job->pieces = pieces;
  job->piece = &piece;
  for (Index i = 1; i < std::min(pieces, call.threads); ++i) call.schedule([job] { job->work(); });
  job->work();
  // Only pieces that another thread is running remain, so this cannot wait on a busy pool.
  while (job->done.load(std::memory_order_acquire) < pieces) std::this_thread::yield();
  if (job->failed) std::rethrow_exception(job->failure);
}

void* take_scratch(std::size_t bytes) {
  if (blocks.size() == blocks_taken) blocks.emplace_back();
  Block& block = blocks[blocks_taken];
  if (block.bytes < bytes || !block.data) {
    block = {};
    block.data.reset(::operator new(bytes, kCacheLine));
    block.bytes = bytes;
    if (bytes >= kHugePage) advise_huge_pages(block.data.get(), bytes);
  }
  ++blocks_taken;
  return block.data.get();
}

void release_scratch() {
  Block& block = blocks[--blocks_taken];
  if (block.bytes > kMostKeptBytes) block = {};
}

void advise_huge_pages([[maybe_unused]] void* data, [[maybe_unused]] std::size_t bytes) {
#if defined(MADV_HUGEPAGE)
  const auto address = reinterpret_cast<std::uintptr_t>(data);
  const std::uintptr_t begin = address / kHugePage * kHugePage;
  const std::uintptr_t end = (address + bytes + kHugePage - 1) / kHugePage * kHugePage;
  if (bytes >= kHugePage / 8) madvise(reinterpret_cast<void*>(begin), end - begin, MADV_HUGEPAGE);
#endif
}

}  // namespace paddlejax
