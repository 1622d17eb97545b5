// The mean and standard deviation of the real values in a window.
#include "moments.cl"
#include "real_values.cl"

#if SOURCE_FORM == WIDE

// A wide value is cut into three floats that sum to it exactly, and is measured as its distance from the window's
// first.
#if defined(IS_double)
typedef uint2 SOURCE;

float3 digits(uint2 bits, int exponent) {
  const int field = bits.y >> 20 & 0x7FF, power = field - 1023 + exponent;
  const float sign = bits.y >> 31 ? -1 : 1;
  if (field == 0x7FF) return (float3)(bits.x || (bits.y & 0xFFFFF) ? NAN : sign * INFINITY, 0, 0);
  const float3 parts = (float3)(0x800000 | (bits.y & 0xFFFFF) << 3 | bits.x >> 29, bits.x >> 5 & 0xFFFFFF, bits.x & 31);
  return sign * ldexp(parts, power - (int3)(23, 47, 52));
}
#elif defined(IS_long) || defined(IS_ulong)
typedef uint2 SOURCE;

float3 digits(uint2 bits, int exponent) {
#ifdef IS_long
  const float top = (int)bits.y >> 8;
#else
  const float top = bits.y >> 8;
#endif
  return ldexp((float3)(top, (bits.y & 0xFF) << 16 | bits.x >> 16, bits.x & 0xFFFF), exponent + (int3)(40, 16, 0));
}
#else
#ifdef IS_int
typedef int SOURCE;
#else
typedef uint SOURCE;
#endif

float3 digits(SOURCE value, int exponent) {
  return ldexp((float3)(value >> 16, value & 0xFFFF, 0), exponent + (int3)(16, 0, 0));
}
#endif

float2 add_float(float2 sum, float term) {
  const float2 next = exact_sum(sum.x, term);
  return (float2)(next.x, next.y + sum.y);
}

float3 origin_of(SOURCE first, int exponent) {
  const float3 origin = digits(first, exponent);
  return isfinite(origin.x) ? origin : 0;
}

float2 distance_from(float3 origin, float3 value) {
  const float2 sum = add_float(add_float(exact_sum(value.x, -origin.x), value.y - origin.y), value.z - origin.z);
  return exact_sum(sum.x, sum.y);
}

#define READ(index) distance_from(origin_of(source[first], exponent), digits(source[index], exponent))
#else
#define READ(index) (float2)(real_value(source, index, PASS(source)) * ldexp(1.0f, exponent), -0.0f)
#endif

#define WINDOW \
  __global const SOURCE *restrict source, PARAMETERS(source), uint first, Divisor width, uint stride, uint count

Moments measure(WINDOW, int exponent, uint part, uint parts) {
  Moments moments = 0;
#define VALUE(index) READ(first + (index) + quotient(index, width) * (stride - width.x))
  MEASURE(moments, VALUE, count, local_index(), group_size(), part, parts)
  return moments;
}

__kernel void measure_window(WINDOW, uint parts, __global Moments* partials) {
  __local Moments shared[MOST_GROUP];
  Moments moments = measure(source, PASS(source), first, width, stride, count, 0, group_index(), parts);
  REDUCE_GROUP(shared, moments, merge);
  if (!local_index()) partials[group_index()] = moments;
}

__kernel void settle_window(WINDOW, uint parts, __global const Moments* partials, float scale, __global float* mean,
                            __global float* stddev) {
  __local Moments shared[MOST_GROUP];
  Moments moments = 0;
  for (uint part = local_index(); part < parts; part += group_size()) moments = merge(moments, partials[part]);
  REDUCE_GROUP(shared, moments, merge);

#if SOURCE_FORM != WIDE
  const int exponent = rescaling(moments.y, variance(moments));
#elif defined(IS_double)
  const int exponent = rescaling(digits(source[first], 0).x, variance(moments));
#else
  const int exponent = min(0, rescaling(1, variance(moments))) / 2;
#endif
  if (local_index()) moments = 0;
  if (exponent) moments = measure(source, PASS(source), first, width, stride, count, exponent, 0, 1);
  REDUCE_GROUP(shared, moments, merge);
  if (local_index()) return;

  float2 sum = moments.yz;
#if SOURCE_FORM == WIDE
  const float3 origin = origin_of(source[first], exponent);
  sum = add_float(add_float(add_float(sum, origin.x), origin.y), origin.z);
#endif
  *mean = ldexp(isfinite(sum.x) ? fma(sum.x, scale, sum.y * scale) : sum.x, -exponent);
  *stddev = ldexp(sqrt(variance(moments)) * scale, -exponent);
}
