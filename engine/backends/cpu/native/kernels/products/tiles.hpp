// The innermost product: rows of elements times one panel of weights, a tile of registers at a time.
#pragma once

#include "kernels/common/kernel.hpp"
#include "simd/multipliers.hpp"

namespace opserve {

constexpr ptrdiff_t kNr = kTileVectors * kLanes;

// Elements that lie side by side, `offset` bytes after a row's start.
struct Run {
  ptrdiff_t offset, bytes;
};

struct Tiles {
  ptrdiff_t rows;
  const char* const* elements;  // Where each row starts.
  const Run *runs, *runs_end;
  const char* weights;
  const void* first_accumulators;  // What every row starts from. Without it they go on from their stored accumulators.
  char* const* accumulators;       // Each row's lie `accumulators_offset` bytes after this.
  ptrdiff_t accumulators_offset;
  bool clamps;
  float low, high;
};

template <class M>
constexpr ptrdiff_t kMrOf = M::kPairsRows ? 6 : kMr;

// The panel is `vectors` wide.
template <class M>
void multiply(const Tiles& tiles, size_t vectors);

}  // namespace opserve
