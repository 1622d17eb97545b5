// The vocabulary's overloads for F16 arithmetic, on builds for Armv8.2 and later.
#pragma once

#define OPSERVE_F16

namespace opserve::simd {

using F16 = Vec<float16_t>;

OPSERVE_INLINE F16 splat(float16_t value) { return vdupq_n_f16(value); }
OPSERVE_INLINE F16 multiply_add(F16 a, F16 b, F16 c) { return vfmaq_f16(c, a, b); }
OPSERVE_INLINE F16 minimum(F16 a, F16 b) { return vminq_f16(a, b); }
OPSERVE_INLINE F16 maximum(F16 a, F16 b) { return vmaxq_f16(a, b); }
OPSERVE_INLINE F16 at_least(F16 x, F16 low) { return maximum(x, low); }
OPSERVE_INLINE F16 clamp(F16 x, F16 low, F16 high) { return minimum(maximum(x, low), high); }
OPSERVE_INLINE F16 absolute(F16 x) { return vabsq_f16(x); }

// Any count up to a whole vector.
OPSERVE_INLINE F16 load_some(const float16_t* from, size_t count) {
  if (count >= kLanesOf<float16_t>) return load<F16>(from);
  F16 value{};
  std::memcpy(&value, static_cast<const void*>(from), count * sizeof(float16_t));
  return value;
}
OPSERVE_INLINE void store_some(float16_t* to, size_t count, F16 value) {
  if (count >= kLanesOf<float16_t>) return store(to, value);
  std::memcpy(static_cast<void*>(to), &value, count * sizeof(float16_t));
}

}  // namespace opserve::simd
