// The instructions that sum products, in one form. In each multiplier:
//
//   Element, Weight     the types that the source and the weights are brought to
//   kDepth           how many neighbouring elements, a word, go into one lane's sum at once
//   Accumulators, Weights    a vector of accumulators, and the word of weights of each of its lanes
//   repeat(word)     a vector that holds the word
//   add<kWord>(accumulators, elements, weights)   multiplies by one of the vector's words; only NEON has a choice of
//   them
#pragma once

#include "simd/simd.hpp"

#ifdef __SSE2__
#include <immintrin.h>
#endif

namespace opserve::simd {

template <class ElementType, class WeightType, size_t kElements, class Accumulator>
struct Multiplier {
  using Element = ElementType;
  using Weight = WeightType;
  using Scalar = Accumulator;
  using Accumulators = Vec<Accumulator>;
  using Weights = Vec<Weight, kLanes * kElements>;
  static constexpr size_t kDepth = kElements, kWordBytes = kElements * sizeof(Element);
  static constexpr bool kPairsRows = false;

  static OPSERVE_INLINE Vec<Element> repeat(const char* word) {
    using Word = std::conditional_t<kWordBytes == 2, int16_t, std::conditional_t<kElements == 1, Element, int32_t>>;
    return bits_as<Vec<Element>>(splat(load<Word>(word)));
  }
};

#ifdef OPSERVE_NEON

// A tile's accumulators take 20 of the 32 registers, which leaves room for a vector of each row and for the weights.
constexpr size_t kMr = 5, kTileVectors = 4;
constexpr bool kMultipliesByLane = true;

struct FloatMultiplier : Multiplier<float, float, 1, float> {
  template <int kWord>
  static OPSERVE_INLINE F32 add(F32 accumulators, F32 elements, F32 weights) {
    return vfmaq_laneq_f32(accumulators, weights, elements, kWord);
  }
};

// Lane by lane, for values that fit 16 bits. A weight is kept as `narrow_weight` gives it.
OPSERVE_INLINE I32 multiply_add(I32 elements, I32 weights, I32 accumulators) {
  return vmlaq_s32(accumulators, elements, weights);
}
constexpr int32_t narrow_weight(int32_t weight) { return weight; }

#if defined(__ARM_FEATURE_MATMUL_INT8)

// One instruction multiplies two rows by two output channels.
struct ByteMultiplier : Multiplier<int8_t, int8_t, 8, int32_t> {
  static constexpr bool kPairsRows = true;
};

#elif defined(__ARM_FEATURE_DOTPROD)

struct ByteMultiplier : Multiplier<int8_t, int8_t, 4, int32_t> {
  template <int kWord>
  static OPSERVE_INLINE I32 add(I32 accumulators, Vec<int8_t> elements, Weights weights) {
    return vdotq_laneq_s32(accumulators, weights, elements, kWord);
  }
};

#else

struct ByteMultiplier : Multiplier<int16_t, int16_t, 1, int32_t> {
  template <int kWord>
  static OPSERVE_INLINE I32 add(I32 accumulators, Vec<int16_t> elements, Weights weights) {
    return vmlal_laneq_s16(accumulators, weights, elements, kWord);
  }
};

#endif
#else

// A tile's accumulators take three quarters of the registers.
constexpr size_t kMr = 6, kTileVectors = kVectorBytes == 64 ? 4 : 2;
constexpr bool kMultipliesByLane = false;

struct FloatMultiplier : Multiplier<float, float, 1, float> {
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
  return __builtin_convertvector(load<Vec<T, kLanes>>(from), I32);
#endif
}

#ifdef __AVX512VNNI__

struct ByteMultiplier : Multiplier<uint8_t, int8_t, 4, int32_t> {
  template <int>
  static OPSERVE_INLINE I32 add(I32 accumulators, Bytes elements, Weights weights) {
    asm("vpdpbusd %2, %1, %0" : "+v"(accumulators) : "v"(elements), "v"(weights));
    return accumulators;
  }
};

#else

// The instruction that multiplies bytes saturates at 16 bits, so they are widened first.
struct ByteMultiplier : Multiplier<int16_t, int16_t, 2, int32_t> {
  template <int>
  static OPSERVE_INLINE I32 add(I32 accumulators, Vec<int16_t> elements, Weights weights) {
    return multiply_add(bits_as<I32>(elements), bits_as<I32>(weights), accumulators);
  }
};

#endif
#endif

// For `multiply_add` on I32, where each lane has its own element.
using WideMultiplier = Multiplier<int32_t, int32_t, 1, int32_t>;

// LaneMultiplier multiplies kChannels neighbouring elements, as they are stored, each by a weight of its own.
template <class ElementType, class WeightType, class Accumulator>
struct Lanes {
  using Element = ElementType;
  using Weight = WeightType;
  static constexpr size_t kDepth = 1;

#ifdef OPSERVE_NEON
  // Two vectors load and store in one instruction.
  static constexpr ptrdiff_t kChannels = 2 * kLanes;
  struct Accumulators {
    Vec<Accumulator> low, high;
  };

  // Through `load` and `store`, GCC 12 takes integer accumulators for 128-bit numbers, and keeps them on the stack.
  typedef Vec<Accumulator> Unaligned __attribute__((aligned(1), may_alias));
  static OPSERVE_INLINE Accumulators load_accumulators(const char* from) {
    const Unaligned* pair = reinterpret_cast<const Unaligned*>(from);
    return {pair[0], pair[1]};
  }
  static OPSERVE_INLINE void store_accumulators(char* to, const Accumulators& accumulators) {
    Unaligned* pair = reinterpret_cast<Unaligned*>(to);
    pair[0] = accumulators.low, pair[1] = accumulators.high;
  }
  static OPSERVE_INLINE void bound(Accumulators& accumulators, F32 low, F32 high) {
    accumulators.low = clamp(accumulators.low, low, high), accumulators.high = clamp(accumulators.high, low, high);
  }
#else
  static constexpr ptrdiff_t kChannels = kLanes;
  using Accumulators = Vec<Accumulator>;

  static OPSERVE_INLINE Accumulators load_accumulators(const char* from) { return load<Accumulators>(from); }
  static OPSERVE_INLINE void store_accumulators(char* to, Accumulators accumulators) { store(to, accumulators); }
  static OPSERVE_INLINE void bound(Accumulators& accumulators, F32 low, F32 high) {
    accumulators = clamp(accumulators, low, high);
  }
#endif
};

template <class Stored>
struct LaneMultiplier : Lanes<Stored, int16_t, int32_t> {
  using typename Lanes<Stored, int16_t, int32_t>::Accumulators;

#ifdef OPSERVE_NEON
  static OPSERVE_INLINE int16x8_t load_elements(const char* from, int offset) {
    if constexpr (std::is_signed_v<Stored>) return vsubl_s8(load<int8x8_t>(from), vdup_n_s8(offset));
    return vreinterpretq_s16_u16(vsubl_u8(load<uint8x8_t>(from), vdup_n_u8(offset)));
  }
  static OPSERVE_INLINE int16x8_t load_weights(const char* from) { return load<int16x8_t>(from); }
  static OPSERVE_INLINE void add(Accumulators& accumulators, int16x8_t elements, int16x8_t weights) {
    accumulators.low = vmlal_s16(accumulators.low, vget_low_s16(elements), vget_low_s16(weights));
    accumulators.high = vmlal_high_s16(accumulators.high, elements, weights);
  }
#else
  static OPSERVE_INLINE I32 load_elements(const char* from, int offset) { return load_i32<Stored>(from) - offset; }
  static OPSERVE_INLINE I32 load_weights(const char* from) { return load_i32<uint16_t>(from); }
  static OPSERVE_INLINE void add(I32& accumulators, I32 elements, I32 weights) {
    accumulators = multiply_add(elements, weights, accumulators);
  }
#endif
};

template <>
struct LaneMultiplier<float> : Lanes<float, float, float> {
  static OPSERVE_INLINE Accumulators load_elements(const char* from, int) { return load_accumulators(from); }
  static OPSERVE_INLINE Accumulators load_weights(const char* from) { return load_accumulators(from); }
  static OPSERVE_INLINE void add(Accumulators& accumulators, const Accumulators& elements,
                                 const Accumulators& weights) {
#ifdef OPSERVE_NEON
    accumulators.low = multiply_add(elements.low, weights.low, accumulators.low);
    accumulators.high = multiply_add(elements.high, weights.high, accumulators.high);
#else
    accumulators = multiply_add(elements, weights, accumulators);
#endif
  }
};

}  // namespace opserve::simd
