// The vocabulary for images, which are mostly worked on in lanes of 8 and 16 bits. Each instruction set defines these:
//
//   load_widened(uint8_t*)             kWords bytes as Words
//   load_widened(int16_t*)             kLanes words as I32
//   load_f32(uint8_t*)                 kLanes bytes as F32
//   narrow(low, high)                  two Words as Bytes, or two I32 as Words, with saturation
//   narrow_alternating(even, odd)      the same for Words that hold every other byte each
//   multiply_rounded(a, b)             (a·b + 2^14) >> 15, of Words that are not both −2^15
//   multiply_high(a, b)                a·b >> 16, of UWords
//   subtract_saturated(a, b)           of Bytes
//   WideSums                           sums of products of Words, in 32 bits
//   load_pixels<K>, store_pixels<K>    K vectors of interleaved bytes, as one vector per channel in order
//   pick(so_far, row, starts, lanes)   fills each 16 lanes from the 16 bytes at a start; kNoLane leaves a 0 as it is
//   gather(base, offsets)              the 32 bits at each byte offset
//   round_down(x)                      F32 to I32, for an x that fits
//   lane_bits(mask)                    kBitsPerLane bits for each byte of a comparison's result
#pragma once

#include "simd/simd.hpp"

namespace opserve::simd {

using Words = Vec<int16_t>;
using UWords = Vec<uint16_t>;
constexpr size_t kWords = kLanesOf<int16_t>;

template <class V>
using Pair = std::array<V, 2>;
template <size_t K>
using Pixels = std::array<Bytes, K>;

// Bytes can be shuffled freely only within blocks.
constexpr size_t kBlockBytes = 16, kBlocks = kVectorBytes / kBlockBytes;
constexpr uint8_t kNoLane = 0x80;

template <class V>
OPSERVE_INLINE V lesser(V a, V b) {
  return a < b ? a : b;
}
template <class V>
OPSERVE_INLINE V greater(V a, V b) {
  return a > b ? a : b;
}
template <class V>
OPSERVE_INLINE V size_of(V x) {
  return x < 0 ? -x : x;
}

}  // namespace opserve::simd

#if defined(OPSERVE_NEON)
#include "simd/pixels_neon.hpp"
#elif defined(__AVX2__)
#include "simd/pixels_x86.hpp"
#else
#include "simd/pixels_portable.hpp"
#endif

namespace opserve::simd {

// Qn is a number times 2^n. These are the even and the odd bytes in Q7, which leaves room for a sign.
OPSERVE_INLINE Pair<Words> split_q7(Bytes bytes) {
  const auto pairs = UWords(bytes);
  return {Words(pairs << 7 & 0x7F80), Words(pairs >> 1 & 0x7F80)};
}

OPSERVE_INLINE Words round_q7(Words x) { return multiply_rounded(x, splat<int16_t>(1 << 8)); }

// From `a` toward `b` by a `share` in Q15.
OPSERVE_INLINE Words blend(Words a, Words b, Words share) { return a + multiply_rounded(b - a, share); }

// Calls f(lane) for each byte that is set in a comparison's result.
template <class Mask, class F>
OPSERVE_INLINE void for_each_set(Mask mask, const F& f) {
  constexpr uint64_t kFirstBits = ~uint64_t{} / ((1 << kBitsPerLane) - 1);
  for (uint64_t bits = lane_bits(Bytes(mask)) & kFirstBits; bits; bits &= bits - 1) {
    f(size_t(__builtin_ctzll(bits)) / kBitsPerLane);
  }
}

}  // namespace opserve::simd
