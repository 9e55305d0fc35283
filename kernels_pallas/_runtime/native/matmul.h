// The matrix product that convolutions, recurrent layers and projections are all made of.
//
//     c[m][n] = sum over k of a[m][k] * b[k][n]
//
// A tile of `c` stays in registers while values of `a` are broadcast against vectors of a packed
// panel of `b`: Goto and van de Geijn (2008), "Anatomy of High-Performance Matrix Multiplication".
// Operands are read through tables, so that a convolution needs no im2col: Dukhan (2019), "The
// Indirect Convolution Algorithm".
#pragma once

#include "_runtime/native/finish.h"

namespace paddlejax::ISA {

constexpr Index kPanel = (kRegisters == 32 ? 4 : 2) * kLanes;  // A panel's columns.
constexpr Index kRowBlock = 24;                                // Every tile's height divides it.

// a[m][k] is rows[m][offsets[k]], and c[m][n] is results[m][n].
struct Rows {
  const float* const* rows;
  float* const* results;
  Index count;
  const Index* offsets;

  Rows slice(Index begin, Index end) const {
    return {rows + begin, results + begin, std::min(end, count) - begin, offsets};
  }
};

// b[k][n] is data[offsets[k] + n * stride]. Unless `stride` is 1, the offsets must ascend.
struct Columns {
  const float* data;
  const Index* offsets;
  Index stride;
  const float* packed = nullptr;  // If `pack` has made panels of the columns that are asked for.
};

// The columns from `begin` on that one tile takes: a panel. With 16 registers, a last panel of one
// vector goes with the one before it, since alone it would take a load for each product.
constexpr Index kWidestStrip = kPanel + (kRegisters == 16 ? kLanes : 0);
inline Range next_strip(Index begin, Index end) {
  return {begin, end - begin <= kWidestStrip ? end : begin + kPanel};
}

// The rows of a whole tile of a strip with so many columns.
constexpr Index tile_height(Index columns) {
  return columns > kPanel ? 4 : columns > kPanel - kLanes ? 6 : 8;
}

inline Index packed_size(Index depth, Index columns) { return depth * round_up(columns, kLanes); }

// Copies `depth` rows of these columns as panels, one after another. A panel is `[depth][kPanel]`,
// and the last may have fewer vectors.
void pack(Columns b, Index depth, Range columns, float* panels);

// Sets these columns of `c`, or adds to them, from the panels that `pack` made of them.
void multiply_packed(Rows a, Index depth, const float* panels, Range columns, bool accumulate,
                     const Finish* finish = nullptr);

// Packs and multiplies, a block that fits the cache at a time. `done`, if any, gets each block of
// `c` as soon as it is complete.
void multiply(Rows a, Index depth, Columns b, Range columns, bool accumulate,
              const Finish* finish = nullptr,
              const std::function<void(Rows, Range)>& done = nullptr);

// to[j * to_stride + i] = from[i * from_stride + j], for i below `rows` and j below `columns`.
void copy_transposed(const float* from, Index from_stride, Index rows, Index columns, float* to,
                     Index to_stride);

struct Matrix {
  float* data;
  Index rows, columns, row_stride, column_stride = 1;

  Matrix transposed() const { return {data, columns, rows, column_stride, row_stride}; }
};

// `c = a @ b`, or `c += a @ b`, on the call's threads. The columns of `c` must be adjacent, and the
// rows or the columns of `a`.
void matmul(const Call& call, Matrix a, Matrix b, Matrix c, bool accumulate = false);

// Sets `sums` to the sum of the rows of `a`, or adds that to it. The columns must be adjacent.
void sum_rows(const Call& call, Matrix a, float* sums, bool accumulate = false);

}  // namespace paddlejax::ISA
