// `Windows` of `_windows.py`, from the integers that its `as_options` gives.
#pragma once

#include "_runtime/native/call.h"

namespace paddlejax {

struct Axis {
  Index image, output, kernel, stride, dilation, before;

  Index pixel(Index window, Index position) const {
    return window * stride + position * dilation - before;
  }
};

struct Windows {
  static constexpr Index kOptions = 12;
  Axis y, x;

  explicit Windows(const Index* o)
      : y{o[0], o[1], o[2], o[3], o[4], o[5]}, x{o[6], o[7], o[8], o[9], o[10], o[11]} {}
  Index taps() const { return y.kernel * x.kernel; }
};

}  // namespace paddlejax
