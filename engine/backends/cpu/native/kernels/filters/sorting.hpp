// Sorts across vectors, in each lane apart. The compiler drops whatever a caller's results do not need.
#pragma once

#include "kernels/common/rows.hpp"

namespace opserve {

// The exchanges of Batcher's merge sort for N values.
template <size_t N>
struct Network {
  size_t count = 0, lows[N * N] = {}, highs[N * N] = {};

  constexpr Network() {
    for (size_t run = 1; run < N; run *= 2) {
      for (size_t gap = run; gap > 0; gap /= 2) {
        for (size_t low = gap % run; low + gap < N; ++low) {
          const bool starts_pair = (low - gap % run) / gap % 2 == 0,
                     same_merge = low / (2 * run) == (low + gap) / (2 * run);
          if (starts_pair && same_merge) lows[count] = low, highs[count++] = low + gap;
        }
      }
    }
  }
};

template <size_t N>
constexpr Network<N> kNetwork;

template <size_t N>
OPSERVE_INLINE Pixels<N> sorted(Pixels<N> values) {
  unrolled<kNetwork<N>.count>([&](auto step) OPSERVE_LAMBDA {
    Bytes &low = values[kNetwork<N>.lows[step]], &high = values[kNetwork<N>.highs[step]];
    high = greater(std::exchange(low, lesser(low, high)), high);
  });
  return values;
}

}  // namespace opserve
