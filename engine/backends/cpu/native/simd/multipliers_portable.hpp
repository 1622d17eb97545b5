// The multipliers of x86-64, and those in plain C++ for any other CPU.
#pragma once

#ifdef __SSE2__
#include <immintrin.h>
#endif

namespace opserve::simd {

// A tile's accumulators take three quarters of the registers.
constexpr size_t kMr = 6, kTileVectors = kVectorBytes == 64 ? 4 : 2;
constexpr bool kMultipliesByLane = false;

template <class V, size_t kCount>
OPSERVE_INLINE void load_vectors(const void* from, V (&vectors)[kCount]) {
  unrolled<kCount>([&](auto i)
                       OPSERVE_LAMBDA { vectors[i] = load<V>(static_cast<const char*>(from) + i * sizeof(V)); });
}

template <class V, size_t kCount>
OPSERVE_INLINE void store_vectors(char* to, const V (&vectors)[kCount]) {
  unrolled<kCount>([&](auto i) OPSERVE_LAMBDA { store(to + i * sizeof(V), vectors[i]); });
}

struct FloatMultiplier : Multiplier<float, float, 1, float> {
  static constexpr const char* kName = "f32";

  template <int>
  static OPSERVE_INLINE F32 add(F32 accumulators, F32 elements, F32 weights) {
    return multiply_add(elements, weights, accumulators);
  }
};

// Adds both products of a lane's 16-bit halves. GCC 12 copies the accumulators around its VNNI intrinsics, hence the
// assembly.
OPSERVE_INLINE I32 multiply_add(I32 elements, I32 weights, I32 accumulators) {
#if defined(__AVX512VNNI__)
  asm("vpdpwssd %2, %1, %0" : "+v"(accumulators) : "v"(elements), "v"(weights));
  return accumulators;
#else
#if defined(__AVX512BW__)
  const U32 products = U32(_mm512_madd_epi16(elements, weights));
#elif defined(__AVX2__)
  const U32 products = U32(_mm256_madd_epi16(__m256i(elements), __m256i(weights)));
#elif defined(__SSE2__)
  const U32 products = U32(_mm_madd_epi16(__m128i(elements), __m128i(weights)));
#else
  const auto low = [](I32 x) { return I32(U32(x) << 16) >> 16; };
  const U32 products = U32(low(elements) * low(weights) + (elements >> 16) * (weights >> 16));
#endif
  return I32(U32(accumulators) + products);
#endif
}
constexpr int32_t narrow_weight(int32_t weight) { return weight & 0xFFFF; }

// Of 8-bit integers, or unsigned 16-bit ones. GCC 12 would convert a vector lane by lane.
template <class T>
OPSERVE_INLINE I32 load_i32(const char* from) {
#if defined(__AVX512BW__)
  if constexpr (sizeof(T) == 2) return I32(_mm512_cvtepu16_epi32(load<__m256i>(from)));
  const auto bytes = load<__m128i>(from);
  return I32(std::is_signed_v<T> ? _mm512_cvtepi8_epi32(bytes) : _mm512_cvtepu8_epi32(bytes));
#elif defined(__AVX2__)
  if constexpr (sizeof(T) == 2) return I32(_mm256_cvtepu16_epi32(load<__m128i>(from)));
  const __m128i bytes = _mm_cvtsi64_si128(load<int64_t>(from));
  return I32(std::is_signed_v<T> ? _mm256_cvtepi8_epi32(bytes) : _mm256_cvtepu8_epi32(bytes));
#else
  return __builtin_convertvector(load<Vec<T, kLanes> >(from), I32);
#endif
}

#ifdef __AVX512VNNI__

struct ByteMultiplier : Multiplier<uint8_t, int8_t, 4, int32_t> {
  static constexpr const char* kName = "int8-dot";

  template <int>
  static OPSERVE_INLINE I32 add(I32 accumulators, Bytes elements, Weights weights) {
    asm("vpdpbusd %2, %1, %0" : "+v"(accumulators) : "v"(elements), "v"(weights));
    return accumulators;
  }
};

#else

// The instruction that multiplies bytes saturates at 16 bits, so they are widened first.
struct ByteMultiplier : Multiplier<int16_t, int16_t, 2, int32_t> {
  static constexpr const char* kName = "int8-widened";

  template <int>
  static OPSERVE_INLINE I32 add(I32 accumulators, Vec<int16_t> elements, Weights weights) {
    return multiply_add(bits_as<I32>(elements), bits_as<I32>(weights), accumulators);
  }
};

#endif

#define OPSERVE_FLOAT_MULTIPLIERS FloatMultiplier
#define OPSERVE_BYTE_MULTIPLIERS ByteMultiplier

}  // namespace opserve::simd
