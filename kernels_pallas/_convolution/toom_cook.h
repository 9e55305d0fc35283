// The transforms of Winograd's F(M x M, 3 x 3), which gives M x M outputs from a tile of M + 2:
//
//     y = A' [(G w G') * (B' x B)] A
//
// Lavin and Gray (2016), "Fast Algorithms for Convolutional Neural Networks". The matrices are
// those of Toom-Cook multiplication at M + 1 points and infinity.
#pragma once

#include "_runtime/native/vector.h"

namespace paddlejax::ISA {

template <int Rows, int Columns>
struct Transform {
  static constexpr int rows = Rows, columns = Columns;
  float at[Rows][Columns] = {};

  constexpr Transform<Columns, Rows> transposed() const {
    Transform<Columns, Rows> result;
    for (int i = 0; i < Rows; ++i) {
      for (int j = 0; j < Columns; ++j) result.at[j][i] = at[i][j];
    }
    return result;
  }
};

template <int M>
struct ToomCook {
  static constexpr int N = M + 2;

  // Points near 1 and its reciprocal lose fewer digits than the usual 1 and 2.
  static constexpr double point(int i) {
    return i == 0 ? 0 : (i % 2 ? 1 : -1) * (M == 2 ? 1 : i < 3 ? 0.625 : 1.5);
  }

  // Row i evaluates a polynomial at point i, over the product of its distances from the others.
  template <int Terms>
  static constexpr Transform<N, Terms> powers(bool over_distances) {
    Transform<N, Terms> result;
    for (int i = 0; i < N - 1; ++i) {
      double power = 1;
      for (int j = 0; j < N - 1; ++j) power /= over_distances && j != i ? point(i) - point(j) : 1;
      for (int k = 0; k < Terms; ++k, power *= point(i)) result.at[i][k] = power;
    }
    result.at[N - 1][Terms - 1] = 1;
    return result;
  }

  // Row i has the coefficients of the product of (x - point j) over every j but i.
  static constexpr Transform<N, N> products() {
    Transform<N, N> result;
    for (int i = 0; i < N; ++i) {
      double terms[N] = {1};
      for (int j = 0; j < N - 1; ++j) {
        for (int k = N - 1; k >= 0 && j != i; --k) {
          terms[k] = (k ? terms[k - 1] : 0) - point(j) * terms[k];
        }
      }
      for (int k = 0; k < N; ++k) result.at[i][k] = terms[k];
    }
    return result;
  }
};

template <int M>
constexpr auto kOfInput = ToomCook<M>::products();  // B'
template <int M>
constexpr auto kOfWeight = ToomCook<M>::template powers<3>(true);  // G
template <int M>
constexpr auto kOfCotangent = ToomCook<M>::template powers<M>(false);  // A
template <int M>
constexpr auto kToOutput = kOfCotangent<M>.transposed();
template <int M>
constexpr auto kToWeight = kOfWeight<M>.transposed();

template <const auto& T>
INLINE Vector row_times(int row, const Vector* values) {
  Vector total{};
  bool is_first = true;
  UNROLL for (int k = 0; k < T.columns; ++k) {
    const float factor = T.at[row][k];
    if (factor == 0) continue;
    total = is_first ? values[k] * factor : fma(values[k], splat(factor), total);
    is_first = false;
  }
  return total;
}

// Calls `put(i, j, value)` for each entry of T X T', where `get(i, j)` gives those of X.
template <const auto& T, class Get, class Put>
INLINE void transform(Get get, Put put) {
  Vector half[T.rows][T.columns];
  UNROLL for (int j = 0; j < T.columns; ++j) {
    Vector column[T.columns];
    UNROLL for (int i = 0; i < T.columns; ++i) column[i] = get(i, j);
    UNROLL for (int i = 0; i < T.rows; ++i) half[i][j] = row_times<T>(i, column);
  }
  UNROLL for (int i = 0; i < T.rows; ++i) {
    UNROLL for (int j = 0; j < T.rows; ++j) put(i, j, row_times<T>(j, half[i]));
  }
}

}  // namespace paddlejax::ISA
