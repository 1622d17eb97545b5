// One step of a product in each arithmetic. A step is four words of an element's channels, and for each word a vector
// with the weights of four output channels. A word holds one F32, two F16 or four bytes.
#include "products.cl"

#if INTEGERS

#define STEP 16
typedef int4 Partial;

#ifdef HAS_ARM_DOT
#pragma OPENCL EXTENSION cl_arm_integer_dot_product_int8 : enable
#endif

int dot_bytes(uint a, uint b) {
#define AS_BYTES JOIN(as_, JOIN(SOURCE, 4))
#if defined(HAS_ARM_DOT)
  return arm_dot(AS_BYTES(a), AS_BYTES(b));
#elif defined(HAS_KHR_DOT) && defined(__opencl_c_integer_dot_product_input_4x8bit_packed)
  return (SOURCE)-1 < 0 ? dot_4x8packed_ss_int(a, b) : dot_4x8packed_uu_uint(a, b);
#else
  const int4 products = convert_int4(AS_BYTES(a)) * convert_int4(AS_BYTES(b));
  return products.x + products.y + products.z + products.w;
#endif
}

Partial multiply_add(uint word, uint4 by, Partial sums) {
  return sums + (int4)(dot_bytes(word, by.x), dot_bytes(word, by.y), dot_bytes(word, by.z), dot_bytes(word, by.w));
}

#elif HALF_ARITHMETIC

#define STEP 8
typedef half4 Partial;

Partial multiply_add(uint word, uint4 by, Partial sums) {
  const half2 two = as_half2(word);
  return mad(two.yyyy, as_half4(by.hi), mad(two.xxxx, as_half4(by.lo), sums));
}

#else

#define STEP 4
typedef float4 Partial;

Partial multiply_add(uint word, uint4 by, Partial sums) { return mad((float4)as_float(word), as_float4(by), sums); }

#endif

// F32 arithmetic also takes narrower operands, and so fewer bytes than 16.
#define STEP_BYTES (STEP * SOURCE_BYTES)
#define VECTOR_BYTES (STEP * WEIGHT_BYTES)

uint4 load_words(__global const SOURCE* from) {
#if STEP_BYTES == 16
  return *(__global const uint4*)from;
#else
  return as_uint4(FOUR_ELEMENTS(from));
#endif
}

uint4 load_weights(__global const WEIGHT* from, float4 offsets) {
#if VECTOR_BYTES == 16
  return *(__global const uint4*)from;
#else
  return as_uint4(four_weights(from, 0, offsets));
#endif
}
