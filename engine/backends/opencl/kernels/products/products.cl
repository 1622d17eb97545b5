// What the kernels for `Convolve` share. SOURCE is the source's type, and INTEGERS is 1 if that has 8 bits.
//
// Packed weights are a matrix for each item that has its own, with a row for each tap and channel. A row has `pitch`
// sums for each group.
#include "functions.cl"
#include "slide.cl"
#include "stored.cl"

#if INTEGERS
typedef int Sum;
typedef int4 Sum4;
#define MULTIPLY_ADD(a, b, c) ((a) * (b) + (c))
#else
typedef float Sum;
typedef float4 Sum4;
#define MULTIPLY_ADD mad
#endif

typedef int8 Places;
#define START s0
#define ITEM s1
#define ROW s2
#define COLUMN s3
#define CHANNEL s4

int place_of(Places places, int item, int row, int column, int channel) {
  return places.START + item * places.ITEM + row * places.ROW + column * places.COLUMN + channel * places.CHANNEL;
}

// The source, and the windows over it. `channels` are those of one group.
#define WINDOWS                                                                                             \
  __global const SOURCE *source, int source_offset, Places from, Slide rows, Slide columns, Divisor height, \
      Divisor width, Divisor channels

#if INTEGERS
#define CELL(at) (source[at] - source_offset)
#define FOUR_CELLS(at) (convert_int4(*(__global const JOIN(SOURCE, 4)*)(source + (at))) - source_offset)
#elif HALVES
#define CELL(at) vload_half(at, source)
#define FOUR_CELLS(at) vload_half4(0, source + (at))
#else
#define CELL(at) source[at]
#define FOUR_CELLS(at) (*(__global const float4*)(source + (at)))
#endif

bool is_inside(int y, int x, Slide rows, Slide columns) { return (uint)y < rows.SIZE && (uint)x < columns.SIZE; }

// What turns a sum into a result. There are no `factors` for sums that are real already, or that stay integers.
#define RESULTS                                                                                                \
  __global void *target, uint target_type, Places to, __global const Sum *bias, __global const float *factors, \
      uint factor_step, int4 activation, float divisor, int target_offset
#define GIVEN_RESULTS target, target_type, to, bias, factors, factor_step, activation, divisor, target_offset

void finish(Sum sum, int3 cell, uint output, RESULTS) {
  const int at = place_of(to, cell.x, cell.y, cell.z, output);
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

// Out of line, or a kernel would hold a copy of every activation for each of its sums.
__attribute__((noinline)) void finish_some(Sum4 sums, int count, int3 cell, uint output, RESULTS) {
  for (int i = 0; i < min(count, 4); ++i, sums = sums.yzwx) finish(sums.x, cell, output + i, GIVEN_RESULTS);
}

// A clamp to F32 is the common case, and takes no call.
bool only_clamps(uint target_type, int4 activation) { return !INTEGERS && target_type == F32 && activation.x == CLAMP; }
#define CLAMPED(x) \
  ((x) < as_float(activation.y) ? as_float(activation.y) : (x) > as_float(activation.z) ? as_float(activation.z) : (x))

void finish_one(Sum sum, int3 cell, uint output, RESULTS) {
  if (only_clamps(target_type, activation)) {
    if (bias) sum += bias[output];
    ((__global float*)target)[place_of(to, cell.x, cell.y, cell.z, output)] = CLAMPED(sum);
  } else {
    finish_some(sum, 1, cell, output, GIVEN_RESULTS);
  }
}

// Up to four neighbouring outputs of a cell.
void finish_four(Sum4 sums, int count, int3 cell, uint output, RESULTS) {
#if !INTEGERS
  const int at = place_of(to, cell.x, cell.y, cell.z, output);
  if (count >= 4 && only_clamps(target_type, activation) && to.CHANNEL == 1 && at % 4 == 0) {
    if (bias) sums += vload4(0, bias + output);
    *(__global float4*)((__global float*)target + at) = CLAMPED(sums);
    return;
  }
#endif
  finish_some(sums, count, cell, output, GIVEN_RESULTS);
}
