// Reads the real values of a tensor whose elements are SOURCE, in SOURCE_FORM.
#include "common.cl"

#define PLAIN 1
#define HALF 2
#define AFFINE 3  // real = scale · (stored − offset); a channel's pair is (scale, offset)
#define RANGED 4  // U8 spread over a range; a batch item's pair is (min, max)
#define WIDE 5    // more digits than a float has; see statistics.cl

// A table of pairs. Each serves a `run` of elements, and they repeat after `channels` runs.
#define PARAMETERS(side) __global const float2 *restrict side##_pairs, Divisor side##_run, Divisor side##_channels
#define PASS(side) side##_pairs, side##_run, side##_channels

float2 pair_at(uint index, PARAMETERS(x)) {
  return x_pairs[x_channels.x == 1 ? 0 : modulo(quotient(index, x_run), x_channels)];
}

// The first (lo) and second (hi) of the pairs of the four elements from `index` on.
float8 pairs_at(uint index, PARAMETERS(x)) {
  const float2 a = pair_at(index, PASS(x));
  if (x_channels.x == 1 || x_run.x % 4 == 0) return (float8)(a.xxxx, a.yyyy);
  const float2 b = pair_at(index + 1, PASS(x)), c = pair_at(index + 2, PASS(x)), d = pair_at(index + 3, PASS(x));
  return (float8)(a.x, b.x, c.x, d.x, a.y, b.y, c.y, d.y);
}

float4 divide4(float4 x, float4 y) {
  return (float4)(divide(x.x, y.x), divide(x.y, y.y), divide(x.z, y.z), divide(x.w, y.w));
}

// Where max − min would overflow, a range is handled at half its size.
float4 range_factor(float8 ranges) { return select((float4)1, (float4)0.5f, ranges.hi - ranges.lo > FLT_MAX); }

#if SOURCE_FORM != WIDE

float stored_value(__global const SOURCE* source, uint index) {
#if SOURCE_FORM == HALF
  return vload_half(index, source);
#else
  return source[index];
#endif
}

float4 stored_vector(__global const SOURCE* source, uint vector) {
#if SOURCE_FORM == HALF
  return vloada_half4(vector, source);
#else
  return convert_float4(((__global const JOIN(SOURCE, 4)*)source)[vector]);
#endif
}

// Not for RANGED.
float real_value(__global const SOURCE* source, uint index, PARAMETERS(source)) {
#if SOURCE_FORM == AFFINE
  const float2 pair = pair_at(index, PASS(source));
  return (stored_value(source, index) - pair.y) * pair.x;
#else
  return stored_value(source, index);
#endif
}

float4 real_vector(float4 stored, uint vector, PARAMETERS(source)) {
#if SOURCE_FORM == AFFINE
  const float8 pairs = pairs_at(4 * vector, PASS(source));
  return (stored - pairs.hi) * pairs.lo;
#elif SOURCE_FORM == RANGED
  const float8 ranges = pairs_at(4 * vector, PASS(source));
  const float4 factor = range_factor(ranges), low = ranges.lo * factor;
  return (stored * divide4(ranges.hi * factor - low, 255) + low) * (3 - 2 * factor);  // That is 1 / factor.
#else
  return stored;
#endif
}

#endif
