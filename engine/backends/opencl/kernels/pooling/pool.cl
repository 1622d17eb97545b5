// Maxima and sums over windows, with an item for each output.
#include "functions.cl"
#include "slide.cl"
#include "stored.cl"

enum { SUM, SUM_SQUARE, MEAN, MIN, MAX };  // In the order of ReductionOperation.

// The elements of a window that are inside the input, from x up to y. Oclgrind misreads an integer vector's scalar
// bounds.
int2 inside(Slide slide, int output) {
  return clamp(start_of(slide, output) + (int2)(0, slide.TAPS), (int2)0, (int2)slide.SIZE);
}

int padded_elements(Slide slide, int output) {
  return min(slide.TAPS, slide.SIZE + slide.AFTER - start_of(slide, output));
}

__kernel void pool(__global const uchar* source, __global uchar* target, uint type, Slide rows, Slide columns,
                   uint operation, uint mean, uint exclude_padding, EXTENTS, uint size) {
  const uint index = item_index();
  if (index >= size) return;
  const uint4 at = UNRAVEL(index);
  const int2 ys = inside(rows, at.s1), xs = inside(columns, at.s2);
  float total = operation == MAX ? -INFINITY : 0;
  for (int y = ys.x; y < ys.y; ++y) {
    float line = 0;
    for (int x = xs.x; x < xs.y; ++x) {
      const uint element = ((at.s0 * rows.SIZE + y) * columns.SIZE + x) * extent_z.x + at.s3;
      const float value =
          type == F32 ? ((__global const float*)source)[element] : (int)load_bits(source, type, element);
      if (operation == MAX) {
        total = maximum(total, value);
      } else {
        line += operation == SUM ? value : value * value;
      }
    }
    total += line;
  }
  if (mean) {
    total = divide(total, exclude_padding ? (float)(ys.y - ys.x) * (xs.y - xs.x)
                                          : (float)padded_elements(rows, at.s1) * padded_elements(columns, at.s2));
  }
  store_bits(target, type, index, type == F32 ? as_int(total) : (int)total);
}

// The elements of one of `bins` bins along an axis of `limit`, from x up to y.
int2 bin_elements(int start, int size, float scale, uint bin, uint bins, int limit) {
  const long2 scaled = convert_long2(round(clamp((float2)(start, size) * scale, 0.0f, 0x1p30f)));
  return convert_int2(min(scaled.x + (long2)(bin, bin + 1) * max(scaled.y, 1L) / (long)bins, (long2)limit));
}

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
