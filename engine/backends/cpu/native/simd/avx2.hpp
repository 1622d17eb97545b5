// The vocabulary on AVX2, with FMA and F16C.
#pragma once

#include <immintrin.h>

#include <cstddef>

namespace opserve::simd {
constexpr size_t kVectorBytes = 32;
constexpr bool kFusedMultiplyAdd = true;
}  // namespace opserve::simd

#include "simd/portable.hpp"

namespace opserve::simd {

OPSERVE_INLINE F32 multiply_add(F32 a, F32 b, F32 c) { return _mm256_fmadd_ps(a, b, c); }
OPSERVE_INLINE F64 multiply_add(F64 a, F64 b, F64 c) { return _mm256_fmadd_pd(a, b, c); }

OPSERVE_INLINE F32 min_number(F32 a, F32 b) { return _mm256_min_ps(a, b); }
OPSERVE_INLINE F32 max_number(F32 a, F32 b) { return _mm256_max_ps(a, b); }
OPSERVE_INLINE F32 square_root(F32 x) { return _mm256_sqrt_ps(x); }
OPSERVE_INLINE bool any(I32 mask) { return !_mm256_testz_si256(mask, mask); }

OPSERVE_INLINE F32 load_part(const float* from, size_t count) { return _mm256_maskload_ps(from, first_lanes(count)); }
// A masked store takes AMD's cores some forty operations.
OPSERVE_INLINE void store_part(float* to, size_t count, F32 value) { store_in_pieces(to, count, value); }

// A shuffle looks up 16 entries, or gives 0 for a negative index. Each row of the table is kept as its difference from
// the row before, so the rows up to an index's own add up to its entry.
class ByteTable {
 public:
  explicit ByteTable(const uint8_t* entries) {
    for (int row = 0; row < 16; ++row) {
      const __m128i before = row % 8 ? load<__m128i>(entries + 16 * (row - 1)) : __m128i{};
      rows_[row] = _mm256_broadcastsi128_si256(load<__m128i>(entries + 16 * row) ^ before);
    }
  }

  OPSERVE_INLINE Bytes operator()(Bytes bytes) const {
    Bytes index = bytes & 0x7F, low{}, high{};
    for (int row = 0; row < 8; ++row, index -= 16) {
      low ^= Bytes(_mm256_shuffle_epi8(rows_[row], index));
      high ^= Bytes(_mm256_shuffle_epi8(rows_[row + 8], index));
    }
    return _mm256_blendv_epi8(low, high, bytes);
  }

 private:
  Bytes rows_[16];
};

template <Rounding kRounding>
OPSERVE_INLINE I32 to_integer(F32 x) {
  if constexpr (kRounding == Rounding::kNearestAway) x = add_almost_half(x);
  const I32 whole = kRounding == Rounding::kNearestEven ? _mm256_cvtps_epi32(x) : _mm256_cvttps_epi32(x);
  // Whatever does not fit comes back as INT_MIN, whose complement is INT_MAX.
  return (whole ^ (x >= 0x1p31f)) & (x == x);
}

OPSERVE_INLINE I32 to_nearest_integer(F32 x) { return I32(_mm256_cvtps_epi32(x)); }

template <Rounding kRounding>
OPSERVE_INLINE I32 to_small_integer(F32 x) {
  if constexpr (kRounding == Rounding::kNearestAway) x = add_almost_half(x);
  const F32 bounded = _mm256_min_ps(x, splat(0x1p16f));
  return I32(kRounding == Rounding::kNearestEven ? _mm256_cvtps_epi32(bounded) : _mm256_cvttps_epi32(bounded)) &
         (x == x);
}

OPSERVE_INLINE F64 to_f64(Vec<float, 4> x) { return _mm256_cvtps_pd(x); }
OPSERVE_INLINE F64 to_f64(Vec<int32_t, 4> x) { return _mm256_cvtepi32_pd(x); }

OPSERVE_INLINE F32 load_f32(const Half* from) { return _mm256_cvtph_ps(load<__m128i>(from)); }
OPSERVE_INLINE void store_f32(Half* to, F32 value) { store(to, _mm256_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT)); }

template <class T>
OPSERVE_INLINE Quad<I32> load_integers(const T* from, int offset) {
  return quad([&](int i) -> I32 {
    const T* at = from + i * kLanes;
    if constexpr (sizeof(T) == 2) return _mm256_cvtepi16_epi32(load<__m128i>(at));
    const __m128i bytes = _mm_cvtsi64_si128(load<int64_t>(at));
    return I32(std::is_signed_v<T> ? _mm256_cvtepi8_epi32(bytes) : _mm256_cvtepu8_epi32(bytes)) - offset;
  });
}

// The packs work within each 128-bit lane, so a permutation restores the order.
template <class T>
OPSERVE_INLINE void store_integers(T* to, const Quad<I32>& values, int offset) {
  __m256i low = _mm256_packs_epi32(values[0], values[1]), high = _mm256_packs_epi32(values[2], values[3]);
  if constexpr (sizeof(T) == 2) {
    store(to, _mm256_permute4x64_epi64(low, 0xD8));
    store(to + 2 * kLanes, _mm256_permute4x64_epi64(high, 0xD8));
  } else {
    low = _mm256_adds_epi16(low, _mm256_set1_epi16(offset));
    high = _mm256_adds_epi16(high, _mm256_set1_epi16(offset));
    const __m256i bytes = std::is_signed_v<T> ? _mm256_packs_epi16(low, high) : _mm256_packus_epi16(low, high);
    store(to, _mm256_permutevar8x32_epi32(bytes, I32{0, 4, 1, 5, 2, 6, 3, 7}));
  }
}

struct ByteSums {
  U32 sums{}, squares{};

  OPSERVE_INLINE void add(Bytes bytes) {
    const __m256i even = bits_as<Vec<uint16_t>>(bytes) & 0xFF, odd = bits_as<Vec<uint16_t>>(bytes) >> 8;
    sums += U32(_mm256_sad_epu8(bytes, _mm256_setzero_si256()));
    squares += U32(_mm256_madd_epi16(even, even)) + U32(_mm256_madd_epi16(odd, odd));
  }
};

}  // namespace opserve::simd
