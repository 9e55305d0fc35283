// What a kernel is given. Nothing here depends on XLA or on the instruction set.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

namespace paddlejax {

using Index = std::int64_t;

constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
constexpr Index round_up(Index a, Index b) { return ceil_div(a, b) * b; }

// Dense and row-major. An operand that Python gave as None is false, and its data is null.
struct Array {
  void* data = nullptr;
  const Index* shape = nullptr;
  Index rank = -1;
  Index item_bytes = 0;

  explicit operator bool() const { return rank >= 0; }
  Index operator[](Index axis) const { return shape[axis < 0 ? axis + rank : axis]; }
  float* floats() const { return static_cast<float*>(data); }
  Index size() const {
    Index size = rank >= 0;
    for (Index axis = 0; axis < rank; ++axis) size *= shape[axis];
    return size;
  }
};

struct Call {
  std::vector<Array> inputs, outputs;
  const Index* options;
  Index threads;
  std::function<void(std::function<void()>)> schedule;
};

using Kernel = void (*)(const Call&);

struct NamedKernel {
  const char* name;
  Kernel kernel;
};

// The kernels of an instruction set, up to one with no name; or null if this CPU lacks it.
const NamedKernel* kernels_for(std::string_view instruction_set);

// Throws if there is none of that name.
Kernel find_kernel(const NamedKernel* kernels, std::string_view name);

// Runs `piece(0) ... piece(pieces - 1)` on the call's threads, this one included.
//
// A result must not depend on the number of threads. So a kernel chooses its pieces from the shapes
// alone, and keeps a partial sum for each piece.
void parallel(const Call& call, Index pieces, const std::function<void(Index)>& piece);

struct Range {
  Index begin, end;
  Index size() const { return end - begin; }
};

// One of `parts` nearly equal parts of `[0, total)`, which begin at multiples of `unit`.
inline Range part_of(Index total, Index parts, Index part, Index unit = 1) {
  const Index units = ceil_div(total, unit);
  return {std::min(total, units * part / parts * unit),
          std::min(total, units * (part + 1) / parts * unit)};
}

// Into how many pieces to cut `items`, so that each has at least `least` of them. A power of two
// shares out evenly among the usual numbers of cores.
inline Index pieces_for(Index items, Index least, Index most = 64) {
  Index pieces = 1;
  while (2 * pieces <= std::min(most, items / std::max<Index>(least, 1))) pieces *= 2;
  return pieces;
}

void* take_scratch(std::size_t bytes);
void release_scratch();

// Uninitialised memory, aligned to a cache line. Each thread keeps its blocks from call to call,
// because fresh ones would fault page by page. Only ever a local variable: last taken, first freed.
template <class T = float>
class Scratch {
 public:
  explicit Scratch(Index count) : data_(static_cast<T*>(take_scratch(count * sizeof(T)))) {}
  Scratch(const Scratch&) = delete;
  ~Scratch() { release_scratch(); }
  operator T*() const { return data_; }

 private:
  T* data_;
};

// Asks Linux for huge pages wherever a large buffer lies. XLA maps its temporaries afresh at each
// call, and their faults can double a pass's time.
void advise_huge_pages(void* data, std::size_t bytes);

}  // namespace paddlejax
