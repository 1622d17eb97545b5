// What the kernels on images share: planes, borders, fixed-point blends, and bytes eight at a time.
#include "common.cl"

// As in engine/numerics/images.py.
typedef struct {
  int offset, height, width, channels, step, stride;
} Plane;

// As in engine/primitives/filters.py.
typedef struct {
  int top, bottom, left, right;
} Area;

#define NEAREST -1  // In place of a border's constant.

int place_of(Plane plane, int y, int x) { return plane.offset + y * plane.stride + x * plane.step; }
bool holds(Area area, int y, int x) { return y >= area.top && y < area.bottom && x >= area.left && x < area.right; }

// The (x, y) of this work item, in rows of `width` items.
int2 item_place(Divisor width) {
  const uint y = quotient(item_index(), width);
  return (int2)(item_index() - y * width.x, y);
}

// At any position.
int pixel_at(__global const uchar* image, Plane plane, int y, int x, int outside) {
  const int row = clamp(y, 0, plane.height - 1), column = clamp(x, 0, plane.width - 1);
  return outside == NEAREST || (row == y && column == x) ? image[place_of(plane, row, column)] : outside;
}

// These round as the CPU's 16-bit lanes do. `share` is in Q15.
#define MULTIPLY_ROUNDED(x, share) (((x) * (share) + (1 << 14)) >> 15)
#define ROUND_Q7(x) (((x) + (1 << 6)) >> 7)

int blend(int a, int b, int share) { return a + MULTIPLY_ROUNDED(b - a, share); }

// The upper two bytes and the lower two, in Q7.
int blend_four(int4 bytes, int across, int down) {
  const int4 q7 = bytes << 7;
  return blend(blend(q7.s0, q7.s1, across), blend(q7.s2, q7.s3, across), down);
}

int4 bytes_in(uint word) { return as_int4((uint4)(word, word >> 8, word >> 16, word >> 24) & 0xFF); }
uint word_of(int4 bytes) { return bytes.s0 | bytes.s1 << 8 | bytes.s2 << 16 | bytes.s3 << 24; }

// With WHOLE_VECTORS, every access is aligned and no store is cut short.
#ifndef WHOLE_VECTORS
#define WHOLE_VECTORS 0
#endif

bool is_ragged(int at, int count, int size) { return !WHOLE_VECTORS && (at & (size - 1) || count < size); }

// Loads may pass the end of a row.
int4 load4(__global const uchar* image, int at) {
  return bytes_in(is_ragged(at, 4, 4) ? as_uint(vload4(0, image + at)) : *(__global const uint*)(image + at));
}

int8 load8(__global const uchar* image, int at) {
  const uint2 words = is_ragged(at, 8, 8) ? as_uint2(vload8(0, image + at)) : *(__global const uint2*)(image + at);
  return (int8)(bytes_in(words.x), bytes_in(words.y));
}

// Stores stop after `count` bytes.
void store_singly(__global uchar* to, uint2 words, int count) {
  ROLLED for (int i = 0; i < count; ++i) to[i] = (i < 4 ? words.x : words.y) >> 8 * (i & 3);
}

void store4(__global uchar* image, int at, int4 bytes, int count) {
  if (is_ragged(at, count, 4)) {
    store_singly(image + at, word_of(bytes), min(count, 4));
  } else {
    *(__global uint*)(image + at) = word_of(bytes);
  }
}

void store8(__global uchar* image, int at, int8 bytes, int count) {
  const uint2 words = (uint2)(word_of(bytes.lo), word_of(bytes.hi));
  if (is_ragged(at, count, 8)) {
    store_singly(image + at, words, min(count, 8));
  } else {
    *(__global uint2*)(image + at) = words;
  }
}
