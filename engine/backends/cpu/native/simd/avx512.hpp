// The vocabulary on AVX-512 F, BW, DQ and VL.
#pragma once

#include <immintrin.h>

#include <cstddef>

namespace opserve::simd {
constexpr size_t kVectorBytes = 64;
constexpr bool kFusedMultiplyAdd = true;
}  // namespace opserve::simd

#include "simd/portable.hpp"

namespace opserve::simd {

OPSERVE_INLINE F32 multiply_add(F32 a, F32 b, F32 c) { return _mm512_fmadd_ps(a, b, c); }
OPSERVE_INLINE F64 multiply_add(F64 a, F64 b, F64 c) { return _mm512_fmadd_pd(a, b, c); }

OPSERVE_INLINE F32 min_number(F32 a, F32 b) { return _mm512_min_ps(a, b); }
OPSERVE_INLINE F32 max_number(F32 a, F32 b) { return _mm512_max_ps(a, b); }
OPSERVE_INLINE F32 square_root(F32 x) { return _mm512_sqrt_ps(x); }
OPSERVE_INLINE bool any(I32 mask) { return _mm512_test_epi32_mask(mask, mask); }

OPSERVE_INLINE F32 load_part(const float* from, size_t count) { return _mm512_maskz_loadu_ps((1 << count) - 1, from); }
OPSERVE_INLINE void store_part(float* to, size_t count, F32 value) {
  _mm512_mask_storeu_ps(to, (1 << count) - 1, value);
}

// The table is 128 pairs of entries, which two permutations of 16-bit lanes cover.
class ByteTable {
 public:
  explicit ByteTable(const uint8_t* entries) : parts_(load<Quad<UWords>>(entries)) {}

  OPSERVE_INLINE Bytes operator()(Bytes bytes) const {
    const auto words = bits_as<UWords>(bytes);
    return bits_as<Bytes>((entry(words & 0xFF) & 0xFF) | entry(words >> 8) << 8);
  }

 private:
  using UWords = Vec<uint16_t>;

  OPSERVE_INLINE UWords entry(UWords index) const {
    const UWords low = _mm512_permutex2var_epi16(parts_[0], index >> 1, parts_[1]),
                 high = _mm512_permutex2var_epi16(parts_[2], index >> 1, parts_[3]);
    return (index < 128 ? low : high) >> ((index & 1) << 3);
  }

  Quad<UWords> parts_;
};

template <Rounding kRounding>
OPSERVE_INLINE I32 to_integer(F32 x) {
  if constexpr (kRounding == Rounding::kNearestAway) x = add_almost_half(x);
  const __mmask16 numbers = _mm512_cmp_ps_mask(x, x, _CMP_ORD_Q);
  const I32 whole = kRounding == Rounding::kNearestEven ? _mm512_maskz_cvtps_epi32(numbers, x)
                                                        : _mm512_maskz_cvttps_epi32(numbers, x);
  return x >= 0x1p31f ? splat(INT32_MAX) : whole;
}

OPSERVE_INLINE I32 to_nearest_integer(F32 x) { return _mm512_cvtps_epi32(x); }

template <Rounding kRounding>
OPSERVE_INLINE I32 to_small_integer(F32 x) {
  if constexpr (kRounding == Rounding::kNearestAway) x = add_almost_half(x);
  x = _mm512_maskz_min_ps(_mm512_cmp_ps_mask(x, x, _CMP_ORD_Q), x, splat(0x1p16f));
  return kRounding == Rounding::kNearestEven ? _mm512_cvtps_epi32(x) : _mm512_cvttps_epi32(x);
}

OPSERVE_INLINE F64 to_f64(Vec<float, 8> x) { return _mm512_cvtps_pd(x); }
OPSERVE_INLINE F64 to_f64(Vec<int32_t, 8> x) { return _mm512_cvtepi32_pd(x); }

OPSERVE_INLINE F32 load_f32(const Half* from) { return _mm512_cvtph_ps(load<__m256i>(from)); }
OPSERVE_INLINE void store_f32(Half* to, F32 value) { store(to, _mm512_cvtps_ph(value, _MM_FROUND_TO_NEAREST_INT)); }

template <class T>
OPSERVE_INLINE Quad<I32> load_integers(const T* from, int offset) {
  return quad([&](int i) -> I32 {
    const T* at = from + i * kLanes;
    if constexpr (sizeof(T) == 2) return _mm512_cvtepi16_epi32(load<__m256i>(at));
    const auto bytes = load<__m128i>(at);
    return I32(std::is_signed_v<T> ? _mm512_cvtepi8_epi32(bytes) : _mm512_cvtepu8_epi32(bytes)) - offset;
  });
}

// The packs work within each 128-bit lane, so a permutation restores the order.
template <class T>
OPSERVE_INLINE void store_integers(T* to, const Quad<I32>& values, int offset) {
  __m512i low = _mm512_packs_epi32(values[0], values[1]), high = _mm512_packs_epi32(values[2], values[3]);
  if constexpr (sizeof(T) == 2) {
    const U64 order = {0, 2, 4, 6, 1, 3, 5, 7};
    store(to, _mm512_permutexvar_epi64(order, low));
    store(to + 2 * kLanes, _mm512_permutexvar_epi64(order, high));
  } else {
    low = _mm512_adds_epi16(low, _mm512_set1_epi16(offset));
    high = _mm512_adds_epi16(high, _mm512_set1_epi16(offset));
    const __m512i bytes = std::is_signed_v<T> ? _mm512_packs_epi16(low, high) : _mm512_packus_epi16(low, high);
    store(to, _mm512_permutexvar_epi32(I32{0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15}, bytes));
  }
}

struct ByteSums {
  U32 sums{}, squares{};

  OPSERVE_INLINE void add(Bytes bytes) {
    const __m512i even = bits_as<Vec<uint16_t>>(bytes) & 0xFF, odd = bits_as<Vec<uint16_t>>(bytes) >> 8;
    sums += U32(_mm512_sad_epu8(bytes, _mm512_setzero_si512()));
    squares += U32(_mm512_madd_epi16(even, even)) + U32(_mm512_madd_epi16(odd, odd));
  }
};

}  // namespace opserve::simd
