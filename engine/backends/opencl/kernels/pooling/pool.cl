// Maxima and sums over windows.
#include "fours.cl"
#include "slide.cl"

enum { SUM, SUM_SQUARE, MEAN, MIN, MAX };  // In the order of ReductionOperation.

// The elements of a window that are inside the input, from x up to y. Oclgrind misreads an integer vector's scalar
// bounds.
int2 inside(Slide slide, int output) {
  return clamp(start_of(slide, output) + (int2)(0, slide.TAPS), (int2)0, (int2)slide.SIZE);
}

int padded_elements(Slide slide, int output) {
  return min(slide.TAPS, slide.SIZE + slide.AFTER - start_of(slide, output));
}

// An item for each four channels of an output.
__kernel void pool(__global const void* restrict source, __global void* restrict target, uint type, Slide rows,
                   Slide columns, int channels, uint operation, uint mean, uint exclude_padding, EXTENTS, uint size) {
  if (item_index() >= size) return;
  const uint4 at = UNRAVEL(item_index());
  const int2 ys = inside(rows, at.s1), xs = inside(columns, at.s2);
  const int channel = 4 * at.s3, count = channels - channel;
  float4 total = operation == MAX ? -INFINITY : 0;
  // Short rows are summed one by one into a `pass`, and a long row is cut where a pass ends.
  float4 pass = 0;
  uint terms = 0;
  for (int y = ys.x; y < ys.y; ++y) {
    float4 line = 0;
    for (int x = xs.x; x < xs.y; ++x) {
      const int element = ((at.s0 * rows.SIZE + y) * columns.SIZE + x) * channels + channel;
      const float4 value = load_four(source, type, element, 1, count);
      if (operation == MAX) {
        total = select(value, total, (total > value) | isnan(total));
      } else {
        line += operation == SUM ? value : value * value;
        if (++terms % PASS_TERMS == 0) total += pass + line, pass = line = 0;
      }
    }
    pass += line;
  }
  if (operation != MAX) total += pass;
  if (mean) {
    const float by = exclude_padding ? (float)(ys.y - ys.x) * (xs.y - xs.x)
                                     : (float)padded_elements(rows, at.s1) * padded_elements(columns, at.s2);
    ROLLED for (int i = 0; i < 4; ++i) total = (float4)(total.yzw, divide(total.x, by));
  }
  store_four(target, type, quotient(item_index(), extent_z) * channels + channel, 1, count, total);
}

// Where the `bin`th of `bins` bins starts, along an axis of `limit`.
int bin_start(int start, int size, float scale, uint bin, uint bins, uint limit) {
  const uint2 scaled = convert_uint2(round(clamp((float2)(start, size) * scale, 0.0f, 0x1p30f)));
  return min(scaled.x + long_division(product(bin, max(scaled.y, 1u)), bins).x, limit);
}

// The elements of that bin, from x up to y.
int2 bin_elements(int start, int size, float scale, uint bin, uint bins, uint limit) {
  return (int2)(bin_start(start, size, scale, bin, bins, limit), bin_start(start, size, scale, bin + 1, bins, limit));
}

// An item for each output.
__kernel void pool_regions(__global const float* source, __global const int* regions, __global float* target, int items,
                           int height, int width, float scale, EXTENTS, uint size) {
  const uint index = item_index();
  if (index >= size) return;
  const uint4 at = UNRAVEL(index);
  __global const int* region = regions + 5 * at.s0;
  const int item = clamp(region[0], 0, items - 1);
  const int2 ys = bin_elements(region[2], region[4], scale, at.s1, extent_y.x, height);
  const int2 xs = bin_elements(region[1], region[3], scale, at.s2, extent_x.x, width);
  float best = ys.x < ys.y && xs.x < xs.y ? -INFINITY : 0;
  for (int y = ys.x; y < ys.y; ++y) {
    for (int x = xs.x; x < xs.y; ++x)
      best = maximum(best, source[((item * height + y) * width + x) * extent_z.x + at.s3]);
  }
  target[index] = best;
}
