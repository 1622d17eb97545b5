// The innermost product: rows of elements times one panel of weights, a tile of registers at a time.
#pragma once

#include "kernels/products/requantization.hpp"
#include "simd/multipliers.hpp"

namespace opserve {

template <class M>
constexpr ptrdiff_t kMrOf = M::kPairing == Pairing::kTwoRows ? 6 : kMr;
template <class M>
constexpr ptrdiff_t kNrOf = kTileVectors* M::kChannels;

// The most bytes of a row that one pass takes. Integers do not round, so their pass is as long as lets its weights stay
// in the second cache.
template <class M>
constexpr ptrdiff_t kKcBytes = M::kIsFloat ? kPassTerms* M::kWordBytes : (128 << 10) / kNrOf<M>;

// Elements that lie side by side, `offset` bytes after a row's start.
struct Run {
  ptrdiff_t offset, bytes;
};

// Each row's values lie `offset` bytes after its pointer.
struct Places {
  char* const* rows;
  ptrdiff_t offset;
};

struct Tiles {
  ptrdiff_t rows;
  const char* const* elements;  // Where each row starts.
  const Run *runs, *runs_end;
  const char* weights;
  const void* first_accumulators;  // What every row starts from. Without it they go on from their own, at `from`.
  Places from, to;
  bool in_order;  // Whether this core runs its instructions in order.
  bool clamps = false;
  float low = 0, high = 0;
  Requantization requantization = {};
  const uint32_t* surpluses = nullptr;  // What to take off each row's first accumulators, if they are integers.
};

// The panel is `vectors` wide.
template <class M>
void multiply(const Tiles& tiles, size_t vectors);

// For one run of any length, whose sums stay where they are. Returns where its weights end.
template <class M>
OPSERVE_INLINE const char* multiply_in_passes(Tiles tiles, Run whole, size_t vectors) {
  Run run;
  tiles.runs = &run, tiles.runs_end = &run + 1;
  for (ptrdiff_t at = 0; at < whole.bytes; at += kKcBytes<M>) {
    run = {whole.offset + at, std::min(kKcBytes<M>, whole.bytes - at)};
    multiply<M>(tiles, vectors);
    tiles.weights += run.bytes * vectors * M::kChannels;
    tiles.first_accumulators = nullptr;
  }
  return tiles.weights;
}

// Tells the little cores from the big ones. Both kinds read the same weights, and give the same results.
class CoreTypes {
 public:
  explicit CoreTypes(const Arguments& arguments);

  bool is_on_in_order_core() const;

 private:
  std::vector<int64_t> in_order_;
};

}  // namespace opserve
