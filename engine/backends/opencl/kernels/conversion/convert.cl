// From one storage to another through real values: quantize, dequantize and requantize.
#include "real_values.cl"

enum { TO_NEAREST_EVEN, TO_NEAREST_UP, TO_ZERO };

void store_real(__global TARGET* target, uint vector, float4 real, uint rounding, PARAMETERS(target)) {
#if TARGET_FORM == HALF
  vstorea_half4_rte(real, vector, target);
#elif TARGET_FORM == PLAIN
  ((__global float4*)target)[vector] = real;
#else
  const float8 pairs = pairs_at(4 * vector, PASS(target));
  real = select(real, (float4)0, isnan(real));
#if TARGET_FORM == AFFINE
  const float4 steps = divide4(real, pairs.lo);
  const float4 whole = pairs.hi + (rounding == TO_NEAREST_EVEN ? rint(steps)
                                   : rounding == TO_ZERO       ? trunc(steps)
                                                               : round(steps));
#else
  // A constant item gives 0 / 0, which is stored as 0.
  const float4 factor = range_factor(pairs), low = pairs.lo * factor;
  const float4 whole = fmax(256 * divide4(real * factor - low, pairs.hi * factor - low), 0);
#endif
  ((__global JOIN(TARGET, 4)*)target)[vector] = JOIN(JOIN(convert_, TARGET), 4_sat)(whole);
#endif
}

__kernel void convert(__global const SOURCE* restrict source, PARAMETERS(source), __global TARGET* restrict target,
                      PARAMETERS(target), uint rounding, uint size) {
  const uint last = (size - 1) / 4;
  float4 stored[EACH];
  UNROLLED for (int k = 0; k < EACH; ++k) stored[k] = stored_vector(source, min(spread_index(EACH, k), last));
  UNROLLED for (int k = 0; k < EACH; ++k) {
    const uint vector = spread_index(EACH, k);
    if (vector <= last)
      store_real(target, vector, real_vector(stored[k], vector, PASS(source)), rounding, PASS(target));
  }
}
