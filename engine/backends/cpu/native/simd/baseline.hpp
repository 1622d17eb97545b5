// The vocabulary with no intrinsics, for any CPU. On x86-64 it compiles to SSE2.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>

namespace opserve::simd {
constexpr size_t kVectorBytes = 16;
constexpr bool kFusedMultiplyAdd = false;
}  // namespace opserve::simd

#include "simd/portable.hpp"

namespace opserve::simd {

template <class V>
OPSERVE_INLINE V multiply_add(V a, V b, V c) {
  return a * b + c;
}

OPSERVE_INLINE F32 min_number(F32 a, F32 b) { return a < b ? a : b; }
OPSERVE_INLINE F32 max_number(F32 a, F32 b) { return a > b ? a : b; }
OPSERVE_INLINE F32 square_root(F32 x) {
  return F32{std::sqrt(x[0]), std::sqrt(x[1]), std::sqrt(x[2]), std::sqrt(x[3])};
}
OPSERVE_INLINE bool any(I32 mask) { return bits_as<U64>(mask)[0] | bits_as<U64>(mask)[1]; }

OPSERVE_INLINE F32 load_part(const float* from, size_t count) {
  return F32{count > 0 ? load<float>(from) : 0, count > 1 ? load<float>(from + 1) : 0,
             count > 2 ? load<float>(from + 2) : 0, 0};
}
OPSERVE_INLINE void store_part(float* to, size_t count, F32 value) { store_in_pieces(to, count, value); }

class ByteTable {
 public:
  explicit ByteTable(const uint8_t* entries) : entries_(entries) {}

  OPSERVE_INLINE Bytes operator()(Bytes bytes) const {
    for (size_t lane = 0; lane < kVectorBytes; ++lane) bytes[lane] = entries_[bytes[lane]];
    return bytes;
  }

 private:
  const uint8_t* entries_;
};

template <Rounding kRounding>
OPSERVE_INLINE I32 to_integer(F32 x) {
  if constexpr (kRounding == Rounding::kNearestAway) x = add_almost_half(x);
  if constexpr (kRounding == Rounding::kNearestEven) {
    // Floats of 2^23 and more have no fraction, so the addition does the rounding.
    const F32 shift = x < 0 ? splat(-0x1p23f) : splat(0x1p23f);
    x = x * x < 0x1p46f ? x + shift - shift : x;
  }
  const F32 in_range = max_number(min_number(x, splat(0x1.fffffep30f)), splat(-0x1p31f));
  return (__builtin_convertvector(in_range, I32) | ((x >= 0x1p31f) & 0x7FFFFFFF)) & (x == x);
}

OPSERVE_INLINE I32 to_nearest_integer(F32 x) { return bits_as<I32>(x + 0x1.8p23f) - 0x4B400000; }

template <Rounding kRounding>
OPSERVE_INLINE I32 to_small_integer(F32 x) {
  return to_integer<kRounding>(x);
}

template <class HalfVector>
OPSERVE_INLINE F64 to_f64(HalfVector x) {
  return __builtin_convertvector(x, F64);
}

OPSERVE_INLINE F32 load_f32(const Half* from) {
  const I32 half = __builtin_convertvector(load<Vec<uint16_t, kLanes>>(from), I32);
  const I32 magnitude = half & 0x7FFF;
  const I32 subnormal = bits_as<I32>(__builtin_convertvector(magnitude, F32) * 0x1p-24f);
  const I32 bias = magnitude < 0x7C00 ? splat(112 << 23) : splat(224 << 23);  // Infinity and NaN stay what they are.
  const U32 bits = bits_as<U32>(magnitude < 0x400 ? subnormal : (magnitude << 13) + bias);
  return bits_as<F32>(bits | (bits_as<U32>(half & 0x8000) << 16));
}

OPSERVE_INLINE void store_f32(Half* to, F32 value) {
  const U32 bits = bits_as<U32>(value), magnitude = bits & 0x7FFFFFFF;
  const F32 size = bits_as<F32>(magnitude);
  // Next to ½, a float's last bit is worth 2^-24, as a subnormal half's is.
  const U32 subnormal = bits_as<U32>(size + 0.5f) - bits_as<uint32_t>(0.5f);
  const U32 normal = (magnitude - (112 << 23) + 0xFFF + ((magnitude >> 13) & 1)) >> 13;
  const U32 too_large = size == size ? splat(0x7C00u) : splat(0x7E00u);
  const U32 half = size < 0x1p-14f ? subnormal : size < 65536.0f ? normal : too_large;
  store(to, __builtin_convertvector(half | ((bits >> 16) & 0x8000), Vec<uint16_t, kLanes>));
}

template <class T>
OPSERVE_INLINE Quad<I32> load_integers(const T* from, int offset) {
  const auto words = __builtin_convertvector(load<Vec<T, kQuad>>(from), Vec<int16_t, kQuad>) - int16_t(offset);
  return bits_as<Quad<I32>>(__builtin_convertvector(words, Vec<int32_t, kQuad>));
}

template <class T>
OPSERVE_INLINE void store_integers(T* to, const Quad<I32>& values, int offset) {
  const I32 low = splat(std::numeric_limits<T>::min() - offset), high = splat(std::numeric_limits<T>::max() - offset);
  const auto clamped = quad([&](int i) {
    return (values[i] < low ? low : values[i] > high ? high : values[i]) + offset;
  });
  const auto words = __builtin_convertvector(bits_as<Vec<int32_t, kQuad>>(clamped), Vec<int16_t, kQuad>);
  store(to, __builtin_convertvector(words, Vec<T, kQuad>));
}

struct ByteSums {
  U32 sums{}, squares{};

  OPSERVE_INLINE void add(Bytes bytes) {
    const auto words = bits_as<Vec<uint16_t>>(bytes);
    const auto even = words & 0xFF, odd = words >> 8;
    const auto add_pairs = [](Vec<uint16_t> x) { return (bits_as<U32>(x) & 0xFFFF) + (bits_as<U32>(x) >> 16); };
    sums += add_pairs(even + odd);
    squares += add_pairs(even * even) + add_pairs(odd * odd);
  }
};

}  // namespace opserve::simd
