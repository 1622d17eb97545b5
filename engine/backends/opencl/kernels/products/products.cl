// What the kernels for `Convolve` share.
//
// SOURCE and WEIGHT are stored types, and the bytes that each takes are in SOURCE_BYTES and WEIGHT_BYTES. With
// INTEGERS, both have 8 bits. With HALF_ARITHMETIC, products and their short sums are F16. packing.cl gives the
// weights' order.
#if !INTEGERS
#define OWN_DIVISION  // Sums of floats differ by more than that from one device to the next.
#endif
#if HALF_ARITHMETIC
#pragma OPENCL EXTENSION cl_khr_fp16 : enable
#endif
#include "fours.cl"
#include "windows.cl"

#if INTEGERS
typedef int Sum;
typedef int4 Sum4;
#else
typedef float Sum;
typedef float4 Sum4;
#endif

#if SOURCE_BYTES == 2
#define ELEMENT(at) vload_half(at, source)
#define FOUR_ELEMENTS(from) vloada_half4(0, from)
#else
#define ELEMENT(at) source[at]
#define FOUR_ELEMENTS(from) convert_float4(*(__global const JOIN(SOURCE, 4)*)(from))
#endif

#if WEIGHT_BYTES == 2
#define ONE_WEIGHT(weights, at) vload_half(at, weights)
#else
#define ONE_WEIGHT(weights, at) weights[at]
#endif

// The `quad`th four of packed weights that lie one term to a row. Bytes lose their `offsets`.
float4 four_weights(__global const WEIGHT* weights, uint quad, float4 offsets) {
#if WEIGHT_BYTES == 4
  return ((__global const float4*)weights)[quad];
#elif WEIGHT_BYTES == 2
  return vloada_half4(quad, weights);
#else
  return convert_float4(((__global const JOIN(WEIGHT, 4)*)weights)[quad]) - offsets;
#endif
}

// Packed weights, the elements from one item's to the next's, and for bytes the offset of each output channel.
#define WEIGHTS \
  __global const WEIGHT *restrict weights, uint weights_per_item, __global const int *restrict weight_offsets

// WEIGHT_OFFSETS is 0 where they are all 0, which saves their registers.
#ifndef WEIGHT_OFFSETS
#define WEIGHT_OFFSETS 0
#endif
float4 four_offsets(__global const int* weight_offsets, uint output) {
  return WEIGHT_OFFSETS ? convert_float4(vload4(0, weight_offsets + output)) : 0;
}

// Room for what each work item's passes have summed so far. A tile leaves no registers for that. Only sums of floats
// that are longer than a pass have it.
#define TOTALS __global float4* restrict totals

INLINE void end_pass(__global float4* total, float4 sums, bool is_first) { *total = is_first ? sums : *total + sums; }

// What turns a sum into a result. Only sums over weights that are bytes have `factors`. An `addend` has the target's
// type.
#define RESULTS                                                                                                 \
  __global void *target, uint target_type, Strides to, __global const Sum *bias, __global const float *factors, \
      int4 activation, float divisor, int target_offset, __global const void *addend, Strides beside, float2 bounds
#define GIVEN_RESULTS target, target_type, to, bias, factors, activation, divisor, target_offset, addend, beside, bounds

enum { CHANNELS, COLUMNS };

// Up to four results that are neighbours `along` the output channels or the columns.
INLINE void finish(Sum4 sums, int count, int along, int3 element, uint output, RESULTS) {
  const int at = place_of(to, element, output), step = along == COLUMNS ? to.COLUMN : to.CHANNEL;
#define OF_OUTPUTS(table) (along == COLUMNS ? table[output] : vload4(0, table + output))
#if INTEGERS
  if (bias) sums += OF_OUTPUTS(bias);
  if (target_type == S32) {
    const int4 x = sums;
    STORE_EACH(AS_WORD);
    return;
  }
  float4 real = activate_four(convert_float4(sums) * OF_OUTPUTS(factors), count, activation_of(activation));
  if (target_type < F16) real = quantized(real, target_type, divisor, target_offset);
#else
  if (factors) sums *= OF_OUTPUTS(factors);
  if (bias) sums += OF_OUTPUTS(bias);
  float4 real = activate_four(sums, count, activation_of(activation));
  target_type = HALVES && target_type == F16 ? F16 : F32;  // So the compiler drops the code for bytes.
  if (addend) {
    const int beside_step = along == COLUMNS ? beside.COLUMN : beside.CHANNEL;
    real += load_four(addend, target_type, place_of(beside, element, output), beside_step, count);
    real = bounded_four(real, bounds.x, bounds.y);
  }
#endif
  store_four(target, target_type, at, step, count, real);
}

// A tile of PIXELS neighbours in a row, each with up to four output channels. The sums move up a place at each turn,
// since an index that varies would put them in memory, and a loop written out would hold four copies of `finish`.
#define FINISH_TILE(sums, count, first, output)                                                        \
  ROLLED for (int3 element = first; element.z < min(first.z + PIXELS, columns.OUTPUTS); ++element.z) { \
    finish(sums[0], count, CHANNELS, element, output, GIVEN_RESULTS);                                  \
    UNROLLED for (int p = 1; p < PIXELS; ++p) sums[p - 1] = sums[p];                                   \
  }
