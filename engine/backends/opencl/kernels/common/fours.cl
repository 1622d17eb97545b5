// Four floats or bytes at a time, as F32. They start at the element `at` and lie `step` apart, and only the first
// `count` exist. Only a program with HALVES handles F16: Mesa 22's llvmpipe on arm64 aborts at it, even in a branch not
// taken.
#include "functions.cl"
#include "stored.cl"

bool is_one_vector(int at, int step, int count) { return count >= 4 && step == 1 && at % 4 == 0; }

float load_one(__global const void* source, uint type, int at) {
  if (type == F32) return ((__global const float*)source)[at];
  if (HALVES && type == F16) return vload_half(at, (__global const half*)source);
  return type == S8 ? ((__global const char*)source)[at] : ((__global const uchar*)source)[at];
}

float4 load_four(__global const void* source, uint type, int at, int step, int count) {
  if (is_one_vector(at, step, count)) {
    if (type == F32) return ((__global const float4*)source)[at >> 2];
    if (HALVES && type == F16) return vloada_half4(at >> 2, (__global const half*)source);
    const uint word = ((__global const uint*)source)[at >> 2];
    return type == S8 ? convert_float4(as_char4(word)) : convert_float4(as_uchar4(word));
  }
  if (!step || count == 1) return load_one(source, type, at);
  float4 x = 0;
  ROLLED for (int i = min(count, 4) - 1; i >= 0; --i) x = (float4)(load_one(source, type, at + i * step), x.xyz);
  return x;
}

#define STORE_EACH(store)                     \
  do {                                        \
    store(x.x, at);                           \
    if (count > 1) store(x.y, at + step);     \
    if (count > 2) store(x.z, at + 2 * step); \
    if (count > 3) store(x.w, at + 3 * step); \
  } while (0)
#define AS_WORD(value, at) ((__global uint*)target)[at] = as_uint(value)
#define AS_HALF(value, at) vstore_half_rte(value, at, (__global half*)target)
#define AS_BYTE(value, at) ((__global uchar*)target)[at] = (int)(value)

// A byte takes a whole number in its range.
void store_four(__global void* target, uint type, int at, int step, int count, float4 x) {
  if (is_one_vector(at, step, count)) {
    if (type == F32) {
      ((__global float4*)target)[at >> 2] = x;
    } else if (HALVES && type == F16) {
      vstorea_half4_rte(x, at >> 2, (__global half*)target);
    } else {
      ((__global uint*)target)[at >> 2] = as_uint(convert_uchar4(convert_int4(x) & 0xFF));
    }
  } else if (type == F32) {
    STORE_EACH(AS_WORD);
  } else if (HALVES && type == F16) {
    STORE_EACH(AS_HALF);
  } else {
    STORE_EACH(AS_BYTE);
  }
}

// The bytes for real values. NaN counts as 0.
float4 quantized(float4 real, uint type, float scale, float offset) {
  if (scale != 1) {
    ROLLED for (int i = 0; i < 4; ++i) real = (float4)(real.yzw, divide(real.x, scale));
  }
  const float low = type == S8 ? -128 : 0;
  return clamp(rint(select(real, (float4)0, isnan(real))) + offset, low, low + 255);
}

float4 bounded_four(float4 x, float low, float high) {
  return (float4)(bounded(x.x, low, high), bounded(x.y, low, high), bounded(x.z, low, high), bounded(x.w, low, high));
}

// The two functions that networks use most are written out. The loop keeps the program to one copy of the others.
float4 activate_four(float4 x, int count, Activation how) {
  if (how.function == CLAMP) return bounded_four(x, how.a, how.b);
  if (how.function == SWISH)
    return (float4)(swish(x.x, how.a), swish(x.y, how.a), swish(x.z, how.a), swish(x.w, how.a));
  ROLLED for (int i = 0; i < 4; ++i) x = (float4)(x.yzw, i < count ? activate(x.x, how) : 0);
  return x;
}
