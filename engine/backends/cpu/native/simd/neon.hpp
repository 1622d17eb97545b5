// The vocabulary on aarch64 NEON, with the dot product where the build has it.
#pragma once

#define OPSERVE_NEON

#include <arm_neon.h>

#include <cstddef>

namespace opserve::simd {
constexpr size_t kVectorBytes = 16;
constexpr bool kFusedMultiplyAdd = true;
}  // namespace opserve::simd

#include "simd/types.hpp"

#ifdef __ARM_FEATURE_FP16_VECTOR_ARITHMETIC
#include "simd/neon_f16.hpp"
#endif

namespace opserve::simd {

OPSERVE_INLINE F32 multiply_add(F32 a, F32 b, F32 c) { return vfmaq_f32(c, a, b); }
OPSERVE_INLINE F64 multiply_add(F64 a, F64 b, F64 c) { return vfmaq_f64(c, a, b); }

OPSERVE_INLINE F32 min_number(F32 a, F32 b) { return vminnmq_f32(a, b); }
OPSERVE_INLINE F32 max_number(F32 a, F32 b) { return vmaxnmq_f32(a, b); }
OPSERVE_INLINE F32 minimum(F32 a, F32 b) { return vminq_f32(a, b); }
OPSERVE_INLINE F32 maximum(F32 a, F32 b) { return vmaxq_f32(a, b); }
OPSERVE_INLINE F32 at_least(F32 x, F32 low) { return maximum(x, low); }
OPSERVE_INLINE F32 clamp(F32 x, F32 low, F32 high) { return minimum(maximum(x, low), high); }
OPSERVE_INLINE F32 square_root(F32 x) { return vsqrtq_f32(x); }
// Division takes a Cortex-A72 some thirty cycles, and two of Newton's steps from an estimate take five.
OPSERVE_INLINE F32 quick_quotient(F32 a, F32 b) {
  F32 reciprocal = vrecpeq_f32(b);
  reciprocal *= vrecpsq_f32(b, reciprocal);
  return a * reciprocal * vrecpsq_f32(b, reciprocal);
}
OPSERVE_INLINE bool any(I32 mask) { return vmaxvq_u32(bits_as<U32>(mask)); }

OPSERVE_INLINE F32 load_part(const float* from, size_t count) {
  return F32{count > 0 ? load<float>(from) : 0, count > 1 ? load<float>(from + 1) : 0,
             count > 2 ? load<float>(from + 2) : 0, 0};
}
OPSERVE_INLINE void store_part(float* to, size_t count, F32 value) { store_in_pieces(to, count, value); }

class ByteTable {
 public:
  explicit ByteTable(const uint8_t* entries)
      : a_(vld1q_u8_x4(entries)),
        b_(vld1q_u8_x4(entries + 64)),
        c_(vld1q_u8_x4(entries + 128)),
        d_(vld1q_u8_x4(entries + 192)) {}

  OPSERVE_INLINE Bytes operator()(Bytes bytes) const {
    return vqtbx4q_u8(vqtbx4q_u8(vqtbx4q_u8(vqtbl4q_u8(a_, bytes), b_, bytes ^ 64), c_, bytes ^ 128), d_, bytes ^ 192);
  }

 private:
  uint8x16x4_t a_, b_, c_, d_;
};

template <Rounding kRounding>
OPSERVE_INLINE I32 to_integer(F32 x) {
  if constexpr (kRounding == Rounding::kNearestEven) return vcvtnq_s32_f32(x);
  if constexpr (kRounding == Rounding::kNearestAway) return vcvtaq_s32_f32(x);
  return vcvtq_s32_f32(x);
}

OPSERVE_INLINE I32 to_nearest_integer(F32 x) { return vcvtnq_s32_f32(x); }

template <Rounding kRounding>
OPSERVE_INLINE I32 to_small_integer(F32 x) {
  return to_integer<kRounding>(x);
}

OPSERVE_INLINE F64 to_f64(Vec<float, 2> x) { return vcvt_f64_f32(x); }
OPSERVE_INLINE F64 to_f64(Vec<int32_t, 2> x) { return vcvtq_f64_s64(vmovl_s32(x)); }

OPSERVE_INLINE F32 load_f32(const Half* from) { return vcvt_f32_f16(load<float16x4_t>(from)); }
OPSERVE_INLINE void store_f32(Half* to, F32 value) { store(to, vcvt_f16_f32(value)); }

template <class T>
OPSERVE_INLINE Quad<I32> load_integers(const T* from, int offset) {
  int16x8_t low, high;
  if constexpr (sizeof(T) == 2) {
    low = load<int16x8_t>(from);
    high = load<int16x8_t>(from + 8);
  } else if constexpr (std::is_signed_v<T>) {
    const int8x16_t bytes = load<int8x16_t>(from), zero = vdupq_n_s8(offset);
    low = vsubl_s8(vget_low_s8(bytes), vget_low_s8(zero));
    high = vsubl_high_s8(bytes, zero);
  } else {
    const uint8x16_t bytes = load<uint8x16_t>(from), zero = vdupq_n_u8(offset);
    low = vreinterpretq_s16_u16(vsubl_u8(vget_low_u8(bytes), vget_low_u8(zero)));
    high = vreinterpretq_s16_u16(vsubl_high_u8(bytes, zero));
  }
  return {vmovl_s16(vget_low_s16(low)), vmovl_high_s16(low), vmovl_s16(vget_low_s16(high)), vmovl_high_s16(high)};
}

template <class T>
OPSERVE_INLINE void store_integers(T* to, const Quad<I32>& values, int offset) {
  int16x8_t low = vqmovn_high_s32(vqmovn_s32(values[0]), values[1]);
  int16x8_t high = vqmovn_high_s32(vqmovn_s32(values[2]), values[3]);
  if constexpr (sizeof(T) == 2) {
    store(to, low);
    store(to + 8, high);
  } else {
    low = vqaddq_s16(low, vdupq_n_s16(offset));
    high = vqaddq_s16(high, vdupq_n_s16(offset));
    if constexpr (std::is_signed_v<T>) {
      store(to, vqmovn_high_s16(vqmovn_s16(low), high));
    } else {
      store(to, vqmovun_high_s16(vqmovun_s16(low), high));
    }
  }
}

template <int K>
OPSERVE_INLINE std::array<Bytes, K> load_channels(const uint8_t* from) {
  if constexpr (K == 1) {
    return {load<Bytes>(from)};
  } else if constexpr (K == 2) {
    const auto in = vld2q_u8(from);
    return {in.val[0], in.val[1]};
  } else if constexpr (K == 3) {
    const auto in = vld3q_u8(from);
    return {in.val[0], in.val[1], in.val[2]};
  } else {
    const auto in = vld4q_u8(from);
    return {in.val[0], in.val[1], in.val[2], in.val[3]};
  }
}

struct ByteSums {
  U32 sums{}, squares{};

  OPSERVE_INLINE void add(Bytes bytes) {
#ifdef __ARM_FEATURE_DOTPROD
    sums = vdotq_u32(sums, bytes, vdupq_n_u8(1));
    squares = vdotq_u32(squares, bytes, bytes);
#else
    sums = vpadalq_u16(sums, vpaddlq_u8(bytes));
    squares = vpadalq_u16(squares, vmull_u8(vget_low_u8(bytes), vget_low_u8(bytes)));
    squares = vpadalq_u16(squares, vmull_high_u8(bytes, bytes));
#endif
  }
};

// Arm's cores follow streams by themselves, and a hint takes an issue slot that in-order cores cannot spare.
OPSERVE_INLINE void prefetch(const void*) {}
OPSERVE_INLINE void prefetch_to_write(const void*) {}

}  // namespace opserve::simd
