// Correlations and rank filters of any size, an element to a work item. filters_3x3.cl has the usual size.
#include "pixels.cl"
#include "stored.cl"

enum { MEDIAN, MIN, MAX };

// An element is (dx, dy, weight, 0). `kept`, if any, lists the columns and then the rows that the target takes.
__kernel void correlate(__global const uchar* restrict source, Plane plane, int outside, __global const int4* elements,
                        int count, Divisor length, Divisor channels, int height, __global void* restrict target,
                        uint type, Divisor divisor, __global const int* kept) {
  const int2 item = item_place(length);
  if (item.y >= height) return;
  int x = quotient(item.x, channels), y = item.y, sum = 0;
  source += item.x - x * channels.x;
  if (kept) x = kept[x], y = kept[quotient(length.x, channels) + y];
  for (int i = 0; i < count; ++i)
    sum += elements[i].z * pixel_at(source, plane, y + elements[i].y, x + elements[i].x, outside);
  const int size = quotient(abs(sum), divisor);
  store_bits(target, type, item_index(), saturate(sum < 0 ? -size : size, type));
}

__kernel void rank(__global const uchar* restrict source, Plane plane, int outside, __global const int4* elements,
                   int count, Divisor length, Divisor channels, int height, __global uchar* restrict target,
                   int function) {
  const int2 item = item_place(length);
  if (item.y >= height) return;
  const int x = quotient(item.x, channels);
  source += item.x - x * channels.x;
#define ELEMENT(i) pixel_at(source, plane, item.y + elements[i].y, x + elements[i].x, outside)
  int result = function == MIN ? 255 : 0;
  if (function == MEDIAN) {
    // The greatest value that has at most half of the elements below it, found a bit at a time.
    for (int bit = 128; bit; bit /= 2) {
      int below = 0;
      for (int i = 0; i < count; ++i) below += ELEMENT(i) < result + bit;
      if (below <= count / 2) result += bit;
    }
  } else {
    for (int i = 0; i < count; ++i) result = function == MIN ? min(result, ELEMENT(i)) : max(result, ELEMENT(i));
  }
  target[item_index()] = result;
}
