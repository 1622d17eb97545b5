// The multipliers of depthwise convolution. Each multiplies kChannels neighbouring elements, as they are stored, by a
// weight for each.
#pragma once

#include "simd/multipliers.hpp"

namespace opserve::simd {

template <class ElementType, class WeightType, class Accumulator>
struct Lanes {
  using Element = ElementType;
  using Weight = WeightType;
  using Scalar = Accumulator;
  static constexpr size_t kDepth = 1;
  static constexpr bool kIsFloat = !std::is_integral_v<Accumulator>;
  static constexpr bool kKeepsOffsets = sizeof(Weight) == 1;
  static constexpr Pairing kPairing = Pairing::kWord;

#ifdef OPSERVE_NEON
  // Two vectors load and store in one instruction.
  static constexpr ptrdiff_t kChannels = 2 * kLanesOf<Accumulator>;
  struct Accumulators {
    Vec<Accumulator> low, high;

    OPSERVE_INLINE void operator+=(const Accumulators& other) { low += other.low, high += other.high; }
  };

  static OPSERVE_INLINE Accumulators load_accumulators(const char* from) {
    Vec<Accumulator> pair[2];
    load_vectors(from, pair);
    return {pair[0], pair[1]};
  }
  static OPSERVE_INLINE void store_accumulators(char* to, const Accumulators& accumulators) {
    const Vec<Accumulator> pair[] = {accumulators.low, accumulators.high};
    store_vectors(to, pair);
  }
  static OPSERVE_INLINE void bound(Accumulators& accumulators, Vec<Accumulator> low, Vec<Accumulator> high) {
    accumulators.low = clamp(accumulators.low, low, high), accumulators.high = clamp(accumulators.high, low, high);
  }
#else
  static constexpr ptrdiff_t kChannels = kLanes;
  using Accumulators = Vec<Accumulator>;

  static OPSERVE_INLINE Accumulators load_accumulators(const char* from) { return load<Accumulators>(from); }
  static OPSERVE_INLINE void store_accumulators(char* to, Accumulators accumulators) { store(to, accumulators); }
  static OPSERVE_INLINE void bound(Accumulators& accumulators, Vec<Accumulator> low, Vec<Accumulator> high) {
    accumulators = clamp(accumulators, low, high);
  }
#endif
};

// Bytes lose their offsets, and are multiplied in 16 bits.
template <class Stored>
struct WidenedLanes : Lanes<Stored, int16_t, int32_t> {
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

#ifdef OPSERVE_NEON
// With the intrinsic, GCC 12 moves sums from one register to another.
template <class V>
OPSERVE_INLINE void add_in_place(V& sums, V a, V b) {
  if constexpr (sizeof(a[0]) == 2) {
    asm("fmla %0.8h, %1.8h, %2.8h" : "+w"(sums) : "w"(a), "w"(b));
  } else {
    asm("fmla %0.4s, %1.4s, %2.4s" : "+w"(sums) : "w"(a), "w"(b));
  }
}
#endif

template <class Real>
struct FloatLanes : Lanes<Real, Real, Real> {
  using Base = Lanes<Real, Real, Real>;
  using typename Base::Accumulators;

  static OPSERVE_INLINE Accumulators load_elements(const char* from, int) { return Base::load_accumulators(from); }
  static OPSERVE_INLINE Accumulators load_weights(const char* from) { return Base::load_accumulators(from); }
  static OPSERVE_INLINE void add(Accumulators& accumulators, const Accumulators& elements,
                                 const Accumulators& weights) {
#ifdef OPSERVE_NEON
    add_in_place(accumulators.low, elements.low, weights.low);
    add_in_place(accumulators.high, elements.high, weights.high);
#else
    accumulators = multiply_add(elements, weights, accumulators);
#endif
  }
};

// ByteLanes multiplies bytes as they are, but signed, so the bias must make up for their offset. `load_elements` takes
// a column of up to kDepth rows.
#if defined(__ARM_FEATURE_DOTPROD)

// The intrinsic takes whole vectors, and GCC 12 spends instructions on making those of halves.
OPSERVE_INLINE int8x16_t interleaved(int8x8_t even, int8x8_t odd) {
  int8x16_t both;
  asm("zip1 %0.16b, %1.16b, %2.16b" : "=w"(both) : "w"(even), "w"(odd));
  return both;
}

// Each lane's word holds one channel's elements from four rows.
template <class Stored>
struct ByteLanes : Lanes<Stored, int8_t, int32_t> {
  using typename Lanes<Stored, int8_t, int32_t>::Accumulators;
  static constexpr size_t kDepth = 4;

  // The weights of the rows that are missing are 0, so any row may stand in for those.
  template <size_t kRows>
  static OPSERVE_INLINE Accumulators load_elements(const char* const (&rows)[kRows]) {
    const auto zipped = [&](size_t upper, size_t lower) OPSERVE_LAMBDA {
      const int8x16_t pairs = interleaved(load<int8x8_t>(rows[upper]), load<int8x8_t>(rows[lower]));
      return vreinterpretq_s16_s8(std::is_signed_v<Stored> ? pairs : pairs ^ vdupq_n_s8(-128));
    };
    const int16x8_t upper = zipped(0, kRows > 1), lower = kRows > 2 ? zipped(2, kRows - 1) : upper;
    return {vreinterpretq_s32_s16(vzip1q_s16(upper, lower)), vreinterpretq_s32_s16(vzip2q_s16(upper, lower))};
  }
  static OPSERVE_INLINE Accumulators load_weights(const char* from) { return ByteLanes::load_accumulators(from); }
  static OPSERVE_INLINE void add(Accumulators& sums, const Accumulators& elements, const Accumulators& weights) {
    asm("sdot %0.4s, %1.16b, %2.16b" : "+w"(sums.low) : "w"(elements.low), "w"(weights.low));
    asm("sdot %0.4s, %1.16b, %2.16b" : "+w"(sums.high) : "w"(elements.high), "w"(weights.high));
  }
};

#elif defined(OPSERVE_NEON)

// One pipe multiplies, and both add.
template <class Stored>
struct ByteLanes : Lanes<Stored, int8_t, int32_t> {
  using typename Lanes<Stored, int8_t, int32_t>::Accumulators;

  static OPSERVE_INLINE int8x8_t load_elements(const char* const (&rows)[1]) {
    const auto elements = load<int8x8_t>(rows[0]);
    return std::is_signed_v<Stored> ? elements : elements ^ vdup_n_s8(-128);
  }
  static OPSERVE_INLINE int8x8_t load_weights(const char* from) { return load<int8x8_t>(from); }
  static OPSERVE_INLINE void add(Accumulators& sums, int8x8_t elements, int8x8_t weights) {
    const int16x8_t products = vmull_s8(elements, weights);
    sums.low = vaddw_s16(sums.low, vget_low_s16(products));
    sums.high = vaddw_high_s16(sums.high, products);
  }
};

#endif

}  // namespace opserve::simd
