// Copies a small matrix between any two arrangements.
#pragma once

#include "kernels/common/transpose.hpp"

namespace opserve {

// In bytes.
struct MatrixStrides {
  ptrdiff_t row, column;
};

template <class T>
void copy_matrix(const char* from, MatrixStrides in, char* to, MatrixStrides out, ptrdiff_t rows, ptrdiff_t columns) {
  constexpr ptrdiff_t kOne = sizeof(T), kMany = kLanesOf<T>;
  if (columns == 1 || (rows > 1 && in.row == kOne && out.row == kOne)) {
    std::swap(rows, columns), std::swap(in.row, in.column), std::swap(out.row, out.column);
  }
  if (in.column == kOne && out.column == kOne) {
    for (ptrdiff_t row = 0; row < rows; ++row) std::memcpy(to + row * out.row, from + row * in.row, columns * kOne);
  } else if (in.column == kOne && out.row == kOne) {
    transpose<T>(from, in.row, to, out.column, rows, columns);
  } else if (in.row == kOne && out.column == kOne && columns == 3 && out.row == 3 * kOne && rows >= kMany) {
    for (ptrdiff_t next = 0; next < rows; next += kMany) {  // The planes of a picture.
      const ptrdiff_t row = std::min(next, rows - kMany);
      weave<T, 3, kMany, false>(from + row * in.row, to + row * out.row, in.column);
    }
  } else if (in.row == kOne && out.column == kOne) {
    transpose<T>(from, in.column, to, out.row, columns, rows);
  } else {
    for (ptrdiff_t row = 0; row < rows; ++row) {
      for (ptrdiff_t i = 0; i < columns; ++i) {
        store(to + row * out.row + i * out.column, load<T>(from + row * in.row + i * in.column));
      }
    }
  }
}

using CopyMatrix = decltype(&copy_matrix<uint8_t>);

inline CopyMatrix matrix_copier(size_t itemsize) {
  return itemsize == 1 ? copy_matrix<uint8_t> : itemsize == 2 ? copy_matrix<uint16_t> : copy_matrix<uint32_t>;
}

}  // namespace opserve
