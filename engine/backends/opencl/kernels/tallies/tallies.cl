// Histograms and integral images.
#include "pixels.cl"
#include "wide.cl"

__kernel void clear_counts(__global uint* counts) {
  if (item_index() < 256) counts[item_index()] = 0;
}

// Each group counts in local memory, and adds that to the whole. A piece is eight pixels.
__kernel void count_values(__global const uchar* source, __global uint* counts, Plane plane, Divisor per_row,
                           uint groups) {
  __local uint shared[256];
  for (uint value = local_index(); value < 256; value += group_size()) shared[value] = 0;
  barrier(CLK_LOCAL_MEM_FENCE);
  for (uint piece = item_index(); piece < plane.height * per_row.x; piece += groups * group_size()) {
    const int y = quotient(piece, per_row), x = 8 * (piece - y * per_row.x);
    const int8 p = load8(source, place_of(plane, y, x));
    const int values[] = {p.s0, p.s1, p.s2, p.s3, p.s4, p.s5, p.s6, p.s7};
    UNROLLED for (int i = 0; i < 8; ++i) {
      if (x + i < plane.width) atomic_inc(shared + values[i]);
    }
  }
  barrier(CLK_LOCAL_MEM_FENCE);
  for (uint value = local_index(); value < 256; value += group_size()) atomic_add(counts + value, shared[value]);
}

uint sum_of(__global const uint* counts, int begin, int end) {
  uint sum = 0;
  for (int value = begin; value < end; ++value) sum += counts[value];
  return sum;
}

__kernel void rebin(__global const uint* counts, __global uint* target, __global const int* firsts, uint bins) {
  if (item_index() < bins) target[item_index()] = sum_of(counts, firsts[item_index()], firsts[item_index() + 1]);
}

__kernel void equalize(__global const uint* counts, __global uchar* table) {
  const int value = item_index();
  if (value > 255) return;
  int darkest = 0;
  while (!counts[darkest]) ++darkest;
  const uint below = sum_of(counts, darkest + 1, value + 1), others = sum_of(counts, darkest + 1, 256);
  table[value] = others ? long_division(plus(product(255, below), from_unsigned(others / 2)), others).x : value;
}

// Integral images. Columns are summed in bands, so that a tall image has items enough.

// The sum of each column in each band.
__kernel void sum_bands(__global const uchar* source, Plane plane, Divisor width, int band, __global uint* sums) {
  const int2 item = item_place(width);
  const int top = item.y * band;
  uint sum = 0;
  for (int y = top; y < min(top + band, plane.height); ++y) sum += source[place_of(plane, y, item.x)];
  if (top < plane.height) sums[item_index()] = sum;
}

__kernel void integrate_columns(__global const uchar* restrict source, Plane plane, Divisor width, int band,
                                __global const uint* restrict sums, __global uint* restrict target) {
  const int2 item = item_place(width);
  const int top = item.y * band;
  if (top >= plane.height) return;
  uint sum = 0;
  for (int above = 0; above < item.y; ++above) sum += sums[above * plane.width + item.x];
  for (int y = top; y < min(top + band, plane.height); ++y) {
    target[y * plane.width + item.x] = sum += source[place_of(plane, y, item.x)];
  }
}

// A group for each row, in place. It takes four sums for each of its items at a time.
__kernel void integrate_rows(__global uint* sums, uint width) {
  __local uint shared[MOST_GROUP];
  const uint me = local_index();
  uint carried = 0;
  for (uint start = 0; start < width; start += 4 * group_size()) {
    const uint x = start + 4 * me, at = group_index() * width + x;
    uint running[4], total = 0;
    UNROLLED for (int i = 0; i < 4; ++i) running[i] = total += x + i < width ? sums[at + i] : 0;
    for (uint reach = 1; reach < group_size(); reach *= 2) {
      shared[me] = total;
      barrier(CLK_LOCAL_MEM_FENCE);
      if (me >= reach) total += shared[me - reach];
      barrier(CLK_LOCAL_MEM_FENCE);
    }
    UNROLLED for (int i = 0; i < 4; ++i) {
      if (x + i < width) sums[at + i] = carried + total - running[3] + running[i];
    }
    shared[me] = total;
    barrier(CLK_LOCAL_MEM_FENCE);
    carried += shared[group_size() - 1];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
}
