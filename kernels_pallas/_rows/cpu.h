// What the CPU's row-wise kernels share.
#pragma once

#include "_runtime/native/vector.h"

namespace paddlejax::ISA {

constexpr float kLowest = std::numeric_limits<float>::lowest();

// Calls `step(row)` for each of `rows` rows of this length, on the call's threads.
template <class Step>
void for_rows(const Call& call, Index rows, Index length, Step step) {
  const Index pieces = std::min(rows, pieces_for(rows * length, 1 << 14, 32));
  parallel(call, pieces, [&](Index piece) {
    const Range own = part_of(rows, pieces, piece);
    for (Index row = own.begin; row < own.end; ++row) step(row);
  });
}

// The row of `operand` that is broadcast to this row of `x`, which has the same rank.
inline Index row_of(const Array& operand, const Array& x, Index row) {
  Index found = 0, stride = 1;
  if (operand.size() == operand[-1]) return 0;
  for (Index axis = x.rank - 2; axis >= 0; row /= x[axis], stride *= operand[axis--]) {
    if (operand[axis] > 1) found += row % x[axis] * stride;
  }
  return found;
}

// The value of a column `[..., 1]` at this row of `x`.
template <class T = float>
T value_at(const Array& column, const Array& x, Index row) {
  return static_cast<const T*>(column.data)[row_of(column, x, row)];
}

// The sum of `term(i, lanes)` over a row. Blocked, its rounding error hardly grows with the length.
template <class Term>
INLINE float row_sum(Index length, Term term) {
  constexpr Index kBlock = 32 * kLanes;
  Vector total{};
  for (Index begin = 0; begin < length; begin += kBlock) {
    Vector block{};
    for_vectors(begin, std::min(begin + kBlock, length),
                [&](Index i, auto lanes) { block += lanes.fill(term(i, lanes), 0); });
    total += block;
  }
  return sum(total);
}

// The greatest `term(i, lanes)`, and at least `kLowest`. It passes over NaN, which the sums then
// meet.
template <class Term>
INLINE float row_maximum(Index length, Term term) {
  Vector most = splat(kLowest);
  for_vectors(0, length, [&](Index i, auto lanes) {
    most = at_least(most, lanes.fill(term(i, lanes), kLowest));
  });
  return reduce_lanes(most, at_least);
}

}  // namespace paddlejax::ISA
