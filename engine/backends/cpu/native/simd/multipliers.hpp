// The instructions that sum products, in one form. In each multiplier:
//
//   Cell, Weight     the types that the source and the weights are brought to
//   kDepth           how many neighbouring cells, a word, go into one lane's sum at once
//   Sums, Weights    a vector of sums, and the word of weights of each of its lanes
//   repeat(word)     a vector that holds the word
//   add<kWord>(sums, cells, weights)   multiplies by one of the vector's words; only NEON has a choice of them
#pragma once

#include "simd/simd.hpp"

#ifdef __SSE2__
#include <immintrin.h>
#endif

namespace opserve::simd {

template <class CellType, class WeightType, size_t kCells, class Sum>
struct Multiplier {
  using Cell = CellType;
  using Weight = WeightType;
  using Scalar = Sum;
  using Sums = Vec<Sum>;
  using Weights = Vec<Weight, kLanes * kCells>;
  static constexpr size_t kDepth = kCells, kWordBytes = kCells * sizeof(Cell);
  static constexpr bool kPairsRows = false;

  static OPSERVE_INLINE Vec<Cell> repeat(const char* word) {
    using Word = std::conditional_t<kWordBytes == 2, int16_t, std::conditional_t<kCells == 1, Cell, int32_t>>;
    return bits_as<Vec<Cell>>(splat(load<Word>(word)));
  }
};

#ifdef OPSERVE_NEON

// A tile's sums take 20 of the 32 registers, which leaves room for a vector of each row and for the weights.
constexpr size_t kTileRows = 5, kTileVectors = 4;
constexpr bool kMultipliesByLane = true;

struct FloatMultiplier : Multiplier<float, float, 1, float> {
  template <int kWord>
  static OPSERVE_INLINE F32 add(F32 sums, F32 cells, F32 weights) {
    return vfmaq_laneq_f32(sums, weights, cells, kWord);
  }
};

// Lane by lane, for values that fit 16 bits. A weight is kept as `narrow_weight` gives it.
OPSERVE_INLINE I32 multiply_add(I32 cells, I32 weights, I32 sums) { return vmlaq_s32(sums, cells, weights); }
constexpr int32_t narrow_weight(int32_t weight) { return weight; }

#if defined(__ARM_FEATURE_MATMUL_INT8)

// One instruction multiplies two rows by two kernels.
struct ByteMultiplier : Multiplier<int8_t, int8_t, 8, int32_t> {
  static constexpr bool kPairsRows = true;
};

#elif defined(__ARM_FEATURE_DOTPROD)

struct ByteMultiplier : Multiplier<int8_t, int8_t, 4, int32_t> {
  template <int kWord>
  static OPSERVE_INLINE I32 add(I32 sums, Vec<int8_t> cells, Weights weights) {
    return vdotq_laneq_s32(sums, weights, cells, kWord);
  }
};

#else

struct ByteMultiplier : Multiplier<int16_t, int16_t, 1, int32_t> {
  template <int kWord>
  static OPSERVE_INLINE I32 add(I32 sums, Vec<int16_t> cells, Weights weights) {
    return vmlal_laneq_s16(sums, weights, cells, kWord);
  }
};

#endif
#else

// A tile's sums take three quarters of the registers.
constexpr size_t kTileRows = 6, kTileVectors = kVectorBytes == 64 ? 4 : 2;
constexpr bool kMultipliesByLane = false;

struct FloatMultiplier : Multiplier<float, float, 1, float> {
  template <int>
  static OPSERVE_INLINE F32 add(F32 sums, F32 cells, F32 weights) {
    return multiply_add(cells, weights, sums);
  }
};

// Adds both products of a lane's 16-bit halves. GCC 12 copies the sums around its VNNI intrinsics, hence the assembly.
OPSERVE_INLINE I32 multiply_add(I32 cells, I32 weights, I32 sums) {
#if defined(__AVX512VNNI__)
  asm("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(cells), "v"(weights));
  return sums;
#else
#if defined(__AVX512BW__)
  const U32 products = U32(_mm512_madd_epi16(cells, weights));
#elif defined(__AVX2__)
  const U32 products = U32(_mm256_madd_epi16(__m256i(cells), __m256i(weights)));
#elif defined(__SSE2__)
  const U32 products = U32(_mm_madd_epi16(__m128i(cells), __m128i(weights)));
#else
  const auto low = [](I32 x) { return I32(U32(x) << 16) >> 16; };
  const U32 products = U32(low(cells) * low(weights) + (cells >> 16) * (weights >> 16));
#endif
  return I32(U32(sums) + products);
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
  static OPSERVE_INLINE I32 add(I32 sums, Bytes cells, Weights weights) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(cells), "v"(weights));
    return sums;
  }
};

#else

// The instruction that multiplies bytes saturates at 16 bits, so they are widened first.
struct ByteMultiplier : Multiplier<int16_t, int16_t, 2, int32_t> {
  template <int>
  static OPSERVE_INLINE I32 add(I32 sums, Vec<int16_t> cells, Weights weights) {
    return multiply_add(bits_as<I32>(cells), bits_as<I32>(weights), sums);
  }
};

#endif
#endif

// For `multiply_add` on I32, where each lane has its own cell.
using WideMultiplier = Multiplier<int32_t, int32_t, 1, int32_t>;

// LaneMultiplier multiplies kChannels neighbouring cells, as they are stored, each by a weight of its own.
template <class CellType, class WeightType, class Sum>
struct Lanes {
  using Cell = CellType;
  using Weight = WeightType;
  static constexpr size_t kDepth = 1;

#ifdef OPSERVE_NEON
  // Two vectors load and store in one instruction.
  static constexpr ptrdiff_t kChannels = 2 * kLanes;
  struct Sums {
    Vec<Sum> low, high;
  };

  // Through `load` and `store`, GCC 12 takes integer sums for 128-bit numbers, and keeps them on the stack.
  typedef Vec<Sum> Unaligned __attribute__((aligned(1), may_alias));
  static OPSERVE_INLINE Sums load_sums(const char* from) {
    const Unaligned* pair = reinterpret_cast<const Unaligned*>(from);
    return {pair[0], pair[1]};
  }
  static OPSERVE_INLINE void store_sums(char* to, const Sums& sums) {
    Unaligned* pair = reinterpret_cast<Unaligned*>(to);
    pair[0] = sums.low, pair[1] = sums.high;
  }
  static OPSERVE_INLINE void bound(Sums& sums, F32 low, F32 high) {
    sums.low = clamp(sums.low, low, high), sums.high = clamp(sums.high, low, high);
  }
#else
  static constexpr ptrdiff_t kChannels = kLanes;
  using Sums = Vec<Sum>;

  static OPSERVE_INLINE Sums load_sums(const char* from) { return load<Sums>(from); }
  static OPSERVE_INLINE void store_sums(char* to, Sums sums) { store(to, sums); }
  static OPSERVE_INLINE void bound(Sums& sums, F32 low, F32 high) { sums = clamp(sums, low, high); }
#endif
};

template <class Stored>
struct LaneMultiplier : Lanes<Stored, int16_t, int32_t> {
  using typename Lanes<Stored, int16_t, int32_t>::Sums;

#ifdef OPSERVE_NEON
  static OPSERVE_INLINE int16x8_t load_cells(const char* from, int offset) {
    if constexpr (std::is_signed_v<Stored>) return vsubl_s8(load<int8x8_t>(from), vdup_n_s8(offset));
    return vreinterpretq_s16_u16(vsubl_u8(load<uint8x8_t>(from), vdup_n_u8(offset)));
  }
  static OPSERVE_INLINE int16x8_t load_weights(const char* from) { return load<int16x8_t>(from); }
  static OPSERVE_INLINE void add(Sums& sums, int16x8_t cells, int16x8_t weights) {
    sums.low = vmlal_s16(sums.low, vget_low_s16(cells), vget_low_s16(weights));
    sums.high = vmlal_high_s16(sums.high, cells, weights);
  }
#else
  static OPSERVE_INLINE I32 load_cells(const char* from, int offset) { return load_i32<Stored>(from) - offset; }
  static OPSERVE_INLINE I32 load_weights(const char* from) { return load_i32<uint16_t>(from); }
  static OPSERVE_INLINE void add(I32& sums, I32 cells, I32 weights) { sums = multiply_add(cells, weights, sums); }
#endif
};

template <>
struct LaneMultiplier<float> : Lanes<float, float, float> {
  static OPSERVE_INLINE Sums load_cells(const char* from, int) { return load_sums(from); }
  static OPSERVE_INLINE Sums load_weights(const char* from) { return load_sums(from); }
  static OPSERVE_INLINE void add(Sums& sums, const Sums& cells, const Sums& weights) {
#ifdef OPSERVE_NEON
    sums.low = multiply_add(cells.low, weights.low, sums.low);
    sums.high = multiply_add(cells.high, weights.high, sums.high);
#else
    sums = multiply_add(cells, weights, sums);
#endif
  }
};

}  // namespace opserve::simd
