// A window's way along one axis. engine/primitives/axes.py describes it.
#pragma once

#include "kernels/common/kernel.hpp"

namespace opserve {

struct Slide {
  ptrdiff_t size, outputs, taps, stride, before, after, dilation;

  static Slide of(const Arguments& arguments, const std::string& name) {
    const auto& n = arguments.integers(name);
    return {n.at(0), n.at(1), n.at(2), n.at(3), n.at(4), n.at(5), n.at(6)};
  }

  ptrdiff_t start(ptrdiff_t output) const { return output * stride - before; }
  ptrdiff_t span() const { return taps ? (taps - 1) * dilation + 1 : 0; }
};

// The i in [0, count) for which first + i·step lies in [0, size).
struct Inside {
  ptrdiff_t begin, end;

  Inside(ptrdiff_t first, ptrdiff_t step, ptrdiff_t count, ptrdiff_t size) {
    const auto reaching = [&](ptrdiff_t element) {
      return std::min(count, element <= first ? 0 : step == 1 ? element - first : (element - first + step - 1) / step);
    };
    begin = reaching(0), end = std::max(begin, reaching(size));
  }
};

}  // namespace opserve
