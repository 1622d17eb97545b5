// What the output channels for `Convolve` share. SOURCE is the source's type, and INTEGERS is 1 if that has 8 bits.
//
// Packed weights are a matrix for each item that has its own, with a row for each tap and channel. A row has `pitch`
// accumulators for each group.
#include "functions.cl"
#include "slide.cl"
#include "stored.cl"

#if INTEGERS
typedef int Accumulator;
typedef int4 Accumulator4;
#define MULTIPLY_ADD(a, b, c) ((a) * (b) + (c))
#else
typedef float Accumulator;
typedef float4 Accumulator4;
#define MULTIPLY_ADD mad
#endif

typedef int8 Strides;
#define START s0
#define ITEM s1
#define ROW s2
#define COLUMN s3
#define CHANNEL s4

int place_of(Strides strides, int item, int row, int column, int channel) {
  return strides.START + item * strides.ITEM + row * strides.ROW + column * strides.COLUMN + channel * strides.CHANNEL;
}

// The source, and the windows over it. `channels` are those of one group.
#define WINDOWS                                                                                              \
  __global const SOURCE *source, int source_offset, Strides from, Slide rows, Slide columns, Divisor height, \
      Divisor width, Divisor channels

#if INTEGERS
#define ELEMENT(at) (source[at] - source_offset)
#define FOUR_ELEMENTS(at) (convert_int4(*(__global const JOIN(SOURCE, 4)*)(source + (at))) - source_offset)
#elif HALVES
#define ELEMENT(at) vload_half(at, source)
#define FOUR_ELEMENTS(at) vload_half4(0, source + (at))
#else
#define ELEMENT(at) source[at]
#define FOUR_ELEMENTS(at) (*(__global const float4*)(source + (at)))
#endif

bool is_inside(int y, int x, Slide rows, Slide columns) { return (uint)y < rows.SIZE && (uint)x < columns.SIZE; }

// What turns a sum into a result. There are no `factors` for accumulators that are real already, or that stay integers.
#define RESULTS                                                                          \
  __global void *target, uint target_type, Strides to, __global const Accumulator *bias, \
      __global const float *factors, uint factor_step, int4 activation, float divisor, int target_offset
#define GIVEN_RESULTS target, target_type, to, bias, factors, factor_step, activation, divisor, target_offset

void finish(Accumulator sum, int3 element, uint output, RESULTS) {
  const int at = place_of(to, element.x, element.y, element.z, output);
  if (bias) sum += bias[output];
  if (target_type == S32) {
    ((__global int*)target)[at] = sum;
    return;
  }
  const float real = activate(factors ? sum * factors[output * factor_step] : sum, activation_of(activation));
  if (target_type == F32) {
    ((__global float*)target)[at] = real;
  } else if (target_type == F16) {
    vstore_half_rte(real, at, (__global half*)target);
  } else {
    const float steps = isnan(real) ? 0 : clamp(divisor == 1 ? real : divide(real, divisor), -512.f, 512.f);
    const int low = target_type == S8 ? -128 : 0;
    ((__global uchar*)target)[at] = clamp(convert_int_rte(steps) + target_offset, low, low + 255);
  }
}

// Out of line, or an output channel would hold a copy of every activation for each of its accumulators.
__attribute__((noinline)) void finish_some(Accumulator4 accumulators, int count, int3 element, uint output, RESULTS) {
  for (int i = 0; i < min(count, 4); ++i, accumulators = accumulators.yzwx)
    finish(accumulators.x, element, output + i, GIVEN_RESULTS);
}

// A clamp to F32 is the common case, and takes no call.
bool only_clamps(uint target_type, int4 activation) { return !INTEGERS && target_type == F32 && activation.x == CLAMP; }
#define CLAMPED(x) \
  ((x) < as_float(activation.y) ? as_float(activation.y) : (x) > as_float(activation.z) ? as_float(activation.z) : (x))

void finish_one(Accumulator sum, int3 element, uint output, RESULTS) {
  if (only_clamps(target_type, activation)) {
    if (bias) sum += bias[output];
    ((__global float*)target)[place_of(to, element.x, element.y, element.z, output)] = CLAMPED(sum);
  } else {
    finish_some(sum, 1, element, output, GIVEN_RESULTS);
  }
}

// Up to four neighbouring outputs of an element.
void finish_four(Accumulator4 accumulators, int count, int3 element, uint output, RESULTS) {
#if !INTEGERS
  const int at = place_of(to, element.x, element.y, element.z, output);
  if (count >= 4 && only_clamps(target_type, activation) && to.CHANNEL == 1 && at % 4 == 0) {
    if (bias) accumulators += vload4(0, bias + output);
    *(__global float4*)((__global float*)target + at) = CLAMPED(accumulators);
    return;
  }
#endif
  finish_some(accumulators, count, element, output, GIVEN_RESULTS);
}
