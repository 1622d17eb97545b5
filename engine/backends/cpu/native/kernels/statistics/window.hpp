// A rectangle of a tensor's storage, counted in elements.
#pragma once

#include "kernels/common/pointwise.hpp"

namespace opserve {

struct Window {
  size_t first, rows, width, stride;

  explicit Window(const Arguments& arguments)
      : first(arguments.size("first")),
        rows(arguments.size("rows")),
        width(arguments.size("width")),
        stride(arguments.size("stride")) {}

  size_t size() const { return rows * width; }

  // Calls body(position in the storage, count) for each contiguous part of the window's elements [begin, end).
  template <class Body>
  OPSERVE_INLINE void for_each_span(size_t begin, size_t end, const Body& body) const {
    for_each_run(begin, end - begin, width,
                 [&](size_t row, size_t at, size_t count) { body(first + row * stride + (at - row * width), count); });
  }
};

}  // namespace opserve
