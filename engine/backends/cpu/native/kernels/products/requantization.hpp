// Turns 32-bit sums into bytes while they are still in registers. Only NEON's loops do so.
#pragma once

#include "kernels/common/kernel.hpp"

namespace opserve {

// byte = saturate(round(F32(sum) × factor) + offset), with ties to even.
struct Requantization {
  const float* factors = nullptr;  // Of the loop's output channels. Without them it stores its sums.
  int offset = 0;
  bool is_signed = false;
};

#ifdef OPSERVE_NEON

constexpr bool kRequantizesInRegisters = true;

template <bool kSigned>
class Requantizer {
 public:
  explicit Requantizer(int offset) : zero_(splat(bits_as<int32_t>(kShift) - offset)) {}

  // Stores the results of up to four vectors side by side.
  template <size_t kVectors>
  OPSERVE_INLINE void store_row(char* to, const I32 (&sums)[kVectors], const F32 (&factors)[kVectors]) const {
    const auto words = [&](size_t v) OPSERVE_LAMBDA {
      const int16x4_t low = vqmovn_s32(steps(sums[v], factors[v]));
      return v + 1 < kVectors ? vqmovn_high_s32(low, steps(sums[v + 1], factors[v + 1])) : vcombine_s16(low, low);
    };
    if constexpr (kVectors == 4) {
      store(to, narrow_high(narrow(words(0)), words(2)));
    } else {
      unrolled<(kVectors + 1) / 2>([&](auto pair) OPSERVE_LAMBDA {
        const int8x8_t bytes = narrow(words(2 * pair));
        if constexpr (2 * pair + 1 < kVectors) {
          store(to + 8 * pair, bytes);
        } else {
          store(to + 8 * pair, vget_lane_s32(vreinterpret_s32_s8(bytes), 0));
        }
      });
    }
  }

 private:
  // Adding this rounds to a whole number, and leaves that in the low bits. The conversion that would do the same has
  // only one pipe. What is too large for the trick comes out large all the same, with its sign.
  static constexpr float kShift = 0x1.8p23f;

  OPSERVE_INLINE I32 steps(I32 sums, F32 factors) const {
    return vqsubq_s32(vreinterpretq_s32_f32(to_f32(sums) * factors + kShift), zero_);
  }

  static OPSERVE_INLINE int8x8_t narrow(int16x8_t words) {
    return kSigned ? vqmovn_s16(words) : vreinterpret_s8_u8(vqmovun_s16(words));
  }
  static OPSERVE_INLINE int8x16_t narrow_high(int8x8_t low, int16x8_t words) {
    return kSigned ? vqmovn_high_s16(low, words)
                   : vreinterpretq_s8_u8(vqmovun_high_s16(vreinterpret_u8_s8(low), words));
  }

  I32 zero_;
};

// Calls body(requantizer, factors) for the kVectors vectors of output channels from `first` on.
template <size_t kVectors, class Body>
OPSERVE_INLINE void requantize(const Requantization& how, ptrdiff_t first, const Body& body) {
  const auto with = [&](const auto& requantizer) OPSERVE_LAMBDA {
    F32 factors[kVectors];
    unrolled<kVectors>([&](auto v) OPSERVE_LAMBDA { factors[v] = load<F32>(how.factors + first + v * kLanes); });
    body(requantizer, factors);
  };
  how.is_signed ? with(Requantizer<true>(how.offset)) : with(Requantizer<false>(how.offset));
}

#else

constexpr bool kRequantizesInRegisters = false;

#endif

}  // namespace opserve
