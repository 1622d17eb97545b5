// The innermost product: rows of cells times one panel of weights, a tile of registers at a time.
#pragma once

#include "kernels/common/kernel.hpp"
#include "simd/multipliers.hpp"

namespace opserve {

constexpr ptrdiff_t kPanel = kTileVectors * kLanes;

// Cells that lie side by side, `offset` bytes after a row's start.
struct Run {
  ptrdiff_t offset, bytes;
};

struct Tiles {
  ptrdiff_t rows;
  const char* const* cells;  // Where each row starts.
  const Run *runs, *runs_end;
  const char* weights;
  const void* first_sums;  // What every row starts from. Without it they go on from their stored sums.
  char* const* sums;       // Each row's lie `sums_offset` bytes after this.
  ptrdiff_t sums_offset;
  bool clamps;
  float low, high;
};

template <class M>
constexpr ptrdiff_t kRowsOf = M::kPairsRows ? 6 : kTileRows;

// The panel is `vectors` wide.
template <class M>
void multiply(const Tiles& tiles, size_t vectors);

}  // namespace opserve
