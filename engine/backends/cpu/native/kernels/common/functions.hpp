// Elementary functions on vectors, good to a few roundings.
#pragma once

#include <cmath>

#include "kernels/common/kernel.hpp"

namespace opserve {

OPSERVE_INLINE F32 with_sign_of(F32 size, F32 x) { return bits_as<F32>(bits_as<U32>(absolute(size)) | sign_bit(x)); }

// The nearest whole number, with ties to even. From 2^23 on, every F32 is one.
OPSERVE_INLINE F32 nearest_whole(F32 x) {
  return absolute(x) < 0x1p23f ? with_sign_of(absolute(x) + 0x1p23f - 0x1p23f, x) : x;
}

OPSERVE_INLINE F32 whole_below(F32 x) {
  const F32 nearest = nearest_whole(x);
  return nearest > x ? nearest - 1.0f : nearest;
}

// Mends the lanes that a vector formula does not reach with a scalar function. Networks do not come here.
template <class Scalar, class... Vectors>
OPSERVE_INLINE F32 mended(F32 result, I32 is_reached, const Scalar& function, Vectors... arguments) {
  if (!any(~is_reached)) return result;
  for (size_t lane = 0; lane < kLanes; ++lane) {
    if (!is_reached[lane]) result[lane] = function(arguments[lane]...);
  }
  return result;
}

// Without kFused no multiply-add is fused, and the results have the same bits on every CPU and in functions.cl.
template <bool kFused>
struct Functions {
  template <class A, class B, class C>
  static OPSERVE_INLINE F32 mad(A a, B b, C c) {
    return kFused ? multiply_add(a - F32{}, b - F32{}, c - F32{}) : a * b + c;
  }

  // first + x·(second + x·(...))
  template <class... Rest>
  static OPSERVE_INLINE F32 polynomial(F32 x, float first, Rest... rest) {
    if constexpr (sizeof...(rest) == 0) {
      return splat(first);
    } else {
      return mad(polynomial(x, rest...), x, first);
    }
  }

  // eˣ = power·(1 + excess), for x from −88 to 89.
  struct Exponential {
    F32 power, excess;

    OPSERVE_INLINE explicit Exponential(F32 x) {
      // Adding this rounds to a whole number, and leaves it with the exponent's bias in the low bits.
      constexpr float kShift = 0x1.8p23f + 127;
      const F32 shifted = mad(x, 1.44269504f, kShift), whole = shifted - kShift;
      const F32 r = mad(whole, 2.12194440e-4f, mad(whole, -0.693359375f, x));
      power = bits_as<F32>(bits_as<U32>(shifted) << 23);
      constexpr float k2 = 0.499992315f, k3 = 0.166671146f, k4 = 0.0418901539f, k5 = 0.0083125235f;
      if constexpr (kFused) {  // NEON's multiply-add overwrites its addend, and this form copies fewer of those.
        const F32 square = r * r;
        excess = mad(square, mad(square, polynomial(r, k4, k5), polynomial(r, k2, k3)), r);
      } else {
        excess = r * polynomial(r, 1.0f, k2, k3, k4, k5);
      }
    }
  };

  // These two are for x ≤ 0.
  static OPSERVE_INLINE F32 exp(F32 x) {
    const Exponential e(at_least(x, splat(-88.0f)));
    return mad(e.power, e.excess, e.power);
  }
  static OPSERVE_INLINE F32 exp_minus_one(F32 x) {
    const Exponential e(at_least(x, splat(-88.0f)));
    return mad(e.power, e.excess, e.power - 1.0f);
  }

  static OPSERVE_INLINE F32 one_plus_exp(F32 x) {
    const Exponential e(clamp(x, splat(-88.0f), splat(89.0f)));
    return mad(e.power, e.excess + 1.0f, 1.0f);
  }

  // ln(1 + x), for x from −0.3 to 1.
  static OPSERVE_INLINE F32 log_one_plus(F32 x) {
    const F32 s = x / (x + 2.0f);
    return s * polynomial(s * s, 2.0f, 2.0f / 3, 2.0f / 5, 2.0f / 7, 2.0f / 9, 2.0f / 11, 2.0f / 13);
  }

  // The square of a half reaches subnormal and infinite results.
  static OPSERVE_INLINE F32 any_exp(F32 x) {
    const Exponential half(clamp(0.5f * x, splat(-60.0f), splat(60.0f)));
    const F32 root = mad(half.power, half.excess, half.power);
    return root * root;
  }

  // ln(x·2^shift), for a normal, positive x.
  static OPSERVE_INLINE F32 log(F32 x, F32 shift) {
    const I32 octave = bits_as<I32>(bits_as<U32>(x) - bits_as<uint32_t>(0.70710678f)) >> 23;
    const F32 near_one = bits_as<F32>(bits_as<U32>(x) - (bits_as<U32>(octave) << 23));
    return mad(to_f32(octave) + shift, 0.693147181f, log_one_plus(near_one - 1.0f));
  }

  static OPSERVE_INLINE F32 tanh(F32 x) {
    const F32 e = exp_minus_one(-2.0f * absolute(x));
    return bits_as<F32>(bits_as<U32>(e / (-2.0f - e)) ^ sign_bit(x));
  }

  // The share of a normal distribution past x ≥ 0, by formula 7.1.26 of Abramowitz and Stegun.
  static OPSERVE_INLINE F32 normal_tail(F32 x) {
    const F32 t = 1.0f / mad(x, 0.231641888f, 1.0f);
    return t * polynomial(t, 0.127414796f, -0.142248368f, 0.710706871f, -0.726576014f, 0.530702715f) *
           exp(-0.5f * x * x);
  }

  // sin(x + kQuarters·π/2). Each part of π/2 but the last has so few digits that its multiples are exact.
  template <int kQuarters>
  static OPSERVE_INLINE F32 sine(F32 x) {
    const F32 shifted = x * 0.636619772f + 0x1.8p23f, quarters = shifted - 0x1.8p23f;
    const F32 r = x - quarters * 1.5703125f - quarters * 4.837512969970703125e-4f - quarters * 7.54978995e-8f;
    const F32 square = r * r;
    const F32 odd = r * polynomial(square, 1.0f, -1.0f / 6, 1.0f / 120, -1.0f / 5040, 1.0f / 362880);
    const F32 even = polynomial(square, 1.0f, -0.5f, 1.0f / 24, -1.0f / 720, 1.0f / 40320);
    const U32 quadrant = bits_as<U32>(shifted) + kQuarters;
    const F32 result = bits_as<F32>(bits_as<U32>((quadrant & 1) != 0 ? even : odd) ^ (quadrant & 2) << 30);
    const auto exactly = [](double far) { return kQuarters ? std::cos(far) : std::sin(far); };
    return mended(result, absolute(x) < 8192.0f, exactly, x);
  }

  // As C's powf.
  static OPSERVE_INLINE F32 power(F32 base, F32 exponent) {
    const I32 ordinary = (base >= 0x1p-126f) & (base < kInfinity) & (absolute(exponent) < kInfinity);
    if (!any(~ordinary)) return positive_power(base, F32{}, exponent);

    const F32 size = absolute(base), steps = absolute(exponent);
    const I32 tiny = size < 0x1p-126f, whole = to_integer<Rounding::kTowardZero>(steps);
    F32 result = positive_power(tiny ? size * 0x1p24f : size, tiny ? splat(-24.0f) : F32{}, exponent);
    const F32 limit = (size > 1) == (exponent > 0) ? splat(kInfinity) : F32{};
    result = ((size == 0) | (size == kInfinity) | (steps == kInfinity)) ? limit : result;
    const I32 fraction = (steps < 0x1p23f) & (to_f32(whole) != steps),
              odd = (steps < 0x1p24f) & ~fraction & -(whole & 1);
    result = bits_as<F32>(bits_as<U32>(size == 1 ? size : result) | (sign_bit(base) & bits_as<U32>(odd)));
    const I32 undefined = (base != base) | (exponent != exponent) | ((base < 0) & (size < kInfinity) & fraction);
    return ((exponent == 0) | (base == 1)) ? splat(1.0f) : undefined ? splat(__builtin_nanf("")) : result;
  }

 private:
  // (base·2^shift)^exponent for a normal, positive base.
  static OPSERVE_INLINE F32 positive_power(F32 base, F32 shift, F32 exponent) {
    return any_exp(exponent * log(base, shift));
  }
};

}  // namespace opserve
