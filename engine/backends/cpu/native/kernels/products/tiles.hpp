// The innermost product: rows of elements times one panel of weights, a tile of registers at a time.
#pragma once

#include "kernels/products/requantization.hpp"
#include "simd/multipliers.hpp"

namespace opserve {

template <class M>
constexpr ptrdiff_t kMrOf = M::kPairing == Pairing::kTwoRows ? 6 : kMr;
template <class M>
constexpr ptrdiff_t kNrOf = kTileVectors* M::kChannels;

// A sum in F16 loses about a digit for each hundredfold of its terms. So long ones are taken in passes that each start
// from zero, and the passes are then added up.
template <class M>
constexpr bool kSumsInPasses = sizeof(typename M::Scalar) == 2;

// The most bytes of a row that one pass takes. Otherwise a pass's weights are what stays in the second cache.
template <class M>
constexpr ptrdiff_t kKcBytes = kSumsInPasses<M> ? 256 * M::kWordBytes : (128 << 10) / kNrOf<M>;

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

// Tells the little cores from the big ones. Both kinds read the same weights, and give the same results.
class CoreTypes {
 public:
  explicit CoreTypes(const Arguments& arguments);

  bool is_on_in_order_core() const;

 private:
  std::vector<int64_t> in_order_;
};

}  // namespace opserve
