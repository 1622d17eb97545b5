// The part of the vocabulary for which x86 has nothing better than what the compiler makes of plain code.
#pragma once

#include "simd/types.hpp"

namespace opserve::simd {

OPSERVE_INLINE F32 quick_quotient(F32 a, F32 b) { return a / b; }

OPSERVE_INLINE F32 min_number(F32 a, F32 b);
OPSERVE_INLINE F32 max_number(F32 a, F32 b);

OPSERVE_INLINE F32 minimum(F32 a, F32 b) { return bits_as<F32>(bits_as<I32>(min_number(a, b)) | (a != a)); }
OPSERVE_INLINE F32 maximum(F32 a, F32 b) { return bits_as<F32>(bits_as<I32>(max_number(a, b)) | (a != a)); }
OPSERVE_INLINE F32 at_least(F32 x, F32 low) { return max_number(low, x); }
OPSERVE_INLINE F32 clamp(F32 x, F32 low, F32 high) { return min_number(high, at_least(x, low)); }

// Truncating this rounds ties away from zero. Adding ½ itself would carry 0.49999997 up to 1.
OPSERVE_INLINE F32 add_almost_half(F32 x) {
  return x + bits_as<F32>((bits_as<U32>(x) & 0x80000000u) | bits_as<uint32_t>(0.49999997f));
}

template <int K>
OPSERVE_INLINE std::array<Bytes, K> load_channels(const uint8_t* from) {
  std::array<Bytes, K> in, out;
  for (int i = 0; i < K; ++i) in[i] = load<Bytes>(from + i * kVectorBytes);
  if constexpr (K == 1) {
    out = in;
  } else if constexpr (K == 3) {
    // A channel takes different lanes in each of the three vectors, so blending them loses none.
    Bytes phase;
    for (size_t lane = 0; lane < kVectorBytes; ++lane) phase[lane] = lane % 3;
    for (int channel = 0; channel < 3; ++channel) {
      const auto lanes_in = [&](int i) {
        return bits_as<Bytes>(phase == static_cast<uint8_t>((channel + 2 * i * kVectorBytes) % 3));
      };
      out[channel] = (in[0] & lanes_in(0)) | (in[1] & lanes_in(1)) | (in[2] & lanes_in(2));
    }
  } else {
    // Exchanges the odd fields of `a` with the even fields of `b`: a step in transposing each 32-bit lane.
    const auto exchange = [](Bytes& a, Bytes& b, int bits, uint32_t even) {
      const U32 x = bits_as<U32>(a), y = bits_as<U32>(b);
      a = bits_as<Bytes>((x & even) | ((y << bits) & ~even));
      b = bits_as<Bytes>(((x >> bits) & even) | (y & ~even));
    };
    out = in;
    for (int i = 0; i < K; i += 2) exchange(out[i], out[i + 1], 8, 0x00FF00FF);
    for (int i = 0; i + 2 < K; ++i) exchange(out[i], out[i + 2], 16, 0x0000FFFF);
  }
  return out;
}

OPSERVE_INLINE void prefetch(const void* address) { __builtin_prefetch(address, 0, 3); }
OPSERVE_INLINE void prefetch_to_write(const void* address) { __builtin_prefetch(address, 1, 3); }

}  // namespace opserve::simd
