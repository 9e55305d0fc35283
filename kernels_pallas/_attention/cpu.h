// A call of attention as `cpu.py` makes it, and which keys one query of one head sees.
#pragma once

#include "_rows/cpu.h"

namespace paddlejax::ISA::attending {

// `[batch, length, heads, width]`
struct Heads {
  Array array;

  Index width() const { return array[3]; }
  float* at(Index example, Index position, Index head) const {
    return array.floats() + ((example * array[1] + position) * array[2] + head) * array[3];
  }
};

// The start of an array's last axis, where each of the first three may broadcast.
template <class T = std::int32_t>
const T* line_of(const Array& array, Index example, Index head = 0, Index row = 0) {
  const auto along = [&](Index axis, Index i) { return array[axis] > 1 ? i : 0; };
  const Index line = (along(0, example) * array[1] + along(1, head)) * array[2] + along(2, row);
  return reinterpret_cast<const T*>(static_cast<const char*>(array.data) +
                                    line * array[3] * array.item_bytes);
}

struct Row {
  Index example, query, head;
  Range keys;  // The band and the length allow these.
  std::int32_t segment;
  std::uint32_t seed;
  const char* dense;
};

// The fields of `Masks`, but `dense` is either of its first two, and `hidden` is
// `[batch, key heads, keys, begin and end of each range]`.
struct Problem {
  Heads query, key, value;
  float scale;
  Array dense, lowest, highest, length, row_segments, key_segments, hidden, seeds, bound;
  Index batch, queries, keys, key_heads, group;

  static constexpr Index kInputs = 13;

  explicit Problem(const std::vector<Array>& inputs)
      : query{inputs[0]},
        key{inputs[1]},
        value{inputs[2]},
        scale(*inputs[3].floats()),
        dense(inputs[4]),
        lowest(inputs[5]),
        highest(inputs[6]),
        length(inputs[7]),
        row_segments(inputs[8]),
        key_segments(inputs[9]),
        hidden(inputs[10]),
        seeds(inputs[11]),
        bound(inputs[12]),
        batch(inputs[0][0]),
        queries(inputs[0][1]),
        keys(inputs[1][1]),
        key_heads(inputs[1][2]),
        group(inputs[0][2] / key_heads) {}

  // A key head's rows are each query's heads in turn, so that neighbours see much the same keys.
  Index rows() const { return queries * group; }

  Row row(Index example, Index key_head, Index index) const {
    const Index i = index / group, head = key_head * group + index % group;
    Index begin = 0, end = keys;
    if (lowest) begin = std::clamp<Index>(i + *line_of(lowest, example), 0, keys);
    if (highest) end = std::min<Index>(end, i + *line_of(highest, example) + 1);
    if (length) end = std::min<Index>(end, *line_of(length, example));
    return {example,
            i,
            head,
            {begin, std::max(begin, end)},
            row_segments ? *line_of(row_segments, example, 0, i) : 0,
            seeds ? *line_of<std::uint32_t>(seeds, example, head, i) : 0,
            dense ? line_of<char>(dense, example, head, i) : nullptr};
  }

  // What a line of `dense` adds to a key's score.
  float bias(const char* line, Index column) const {
    column = dense[3] > 1 ? column : 0;
    if (dense.item_bytes == 1) return line[column] ? 0 : -kInfinity;
    return reinterpret_cast<const float*>(line)[column];
  }

  // Calls `step(begin, end)` for each range of queries that a key is hidden from.
  template <class Step>
  INLINE void for_hidden(Index example, Index key_head, Index column, Step step) const {
    const std::int32_t* ends = line_of(hidden, example, key_head, column);
    for (Index i = 0; i < hidden[3]; i += 2) step(ends[i], ends[i + 1]);
  }

  // `is_kept` of `masks.py`, for one row or for a vector of them.
  template <class Bits>
  INLINE auto is_kept(Bits seeds, Index column) const {
    Bits x = seeds + std::uint32_t(column) * 0x9E3779B9u;
    x = (x ^ x >> 16) * 0x85EBCA6Bu;
    x = (x ^ x >> 13) * 0xC2B2AE35u;
    return x >> 8 >= *static_cast<const std::uint32_t*>(bound.data);
  }
};

// The least range that holds both, where an empty one holds nothing.
inline Range joined(Range a, Range b) {
  if (a.size() <= 0 || b.size() <= 0) return a.size() > 0 ? a : b;
  return {std::min(a.begin, b.begin), std::max(a.end, b.end)};
}

inline Range overlap(Range a, Range b) {
  const Index begin = std::max(a.begin, b.begin);
  return {begin, std::max(begin, std::min(a.end, b.end))};
}

// A few queries against many keys.
void decode(const Call& call, const Problem& problem);

}  // namespace paddlejax::ISA::attending
