// The `RowSums` and `RowGradient` of `terms.py`, for one row.
#pragma once

#include "_rows/cpu.h"

namespace paddlejax::ISA {

struct RowSums {
  float maximum, sum_exp, sum_offset;

  RowSums(const float* x, Index classes, float origin, bool smooth) {
    const float most = row_maximum(classes, [=](Index i, auto lanes) { return lanes.load(x + i); });
    maximum = most;
    sum_exp = row_sum(classes, [=](Index i, auto lanes) { return exp(lanes.load(x + i) - most); });
    sum_offset =
        smooth ? row_sum(classes, [=](Index i, auto lanes) { return lanes.load(x + i) - origin; })
               : 0;
  }
};

struct RowGradient {
  float maximum, scale, floor, peak;

  // `to` may be `x`. A target below 0 gives zeros, and one beyond the row no peak.
  void write(const float* x, Index classes, Index target, float* to) const {
    if (target < 0) return std::fill(to, to + classes, 0.0f);
    for_vectors(0, classes, [=, *this](Index i, auto lanes) {
      lanes.store(to + i, fma(exp(lanes.load(x + i) - maximum), splat(scale), splat(floor)));
    });
    if (target < classes) to[target] -= peak;
  }
};

}  // namespace paddlejax::ISA
