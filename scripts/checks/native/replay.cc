// Runs recorded calls of the kernels with no XLA, for sanitizers and emulators to watch.
//
//     replay INSTRUCTION_SET THREADS < calls > results
//
// `recording.py` has the format. Each array gets a block of its exact size.
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <string>
#include <thread>

#include "_runtime/native/call.h"

namespace {

using paddlejax::Index;

template <class T>
std::vector<T> read(Index count) {
  std::vector<T> values(count);
  if (count && Index(std::fread(values.data(), sizeof(T), count, stdin)) != count) std::abort();
  return values;
}

template <class T>
std::vector<T> read_list() {
  return read<T>(read<Index>(1)[0]);
}

}  // namespace

int main(int, char** arguments) {
  const paddlejax::NamedKernel* kernels = paddlejax::kernels_for(arguments[1]);
  if (!kernels) return 3;
  for (Index calls = read<Index>(1)[0]; calls; --calls) {
    const std::vector<char> name = read_list<char>();
    const std::vector<Index> options = read_list<Index>();
    std::vector<std::thread> threads;
    paddlejax::Call call{{}, {}, options.data(), std::atoi(arguments[2]), nullptr};
    call.schedule = [&](std::function<void()> task) { threads.emplace_back(task); };
    std::deque<std::vector<Index>> shapes;
    std::deque<std::vector<char>> blocks;
    for (auto* arrays : {&call.inputs, &call.outputs}) {
      for (Index item_bytes : read_list<Index>()) {
        paddlejax::Array& array = arrays->emplace_back();
        if (!item_bytes) continue;
        const std::vector<Index>& shape = shapes.emplace_back(read_list<Index>());
        array = {nullptr, shape.data(), Index(shape.size()), item_bytes};
        const Index bytes = array.size() * item_bytes;
        // An output that is left unwritten reads as NaN.
        blocks.push_back(arrays == &call.inputs ? read<char>(bytes) : std::vector<char>(bytes, -1));
        array.data = blocks.back().data();
      }
    }
    paddlejax::find_kernel(kernels, {name.data(), name.size()})(call);
    for (std::thread& thread : threads) thread.join();
    for (const paddlejax::Array& array : call.outputs) {
      if (array) std::fwrite(array.data, array.item_bytes, array.size(), stdout);
    }
  }
}
