// 3×3 windows over pixels of CHANNELS bytes, in rows that are whole multiples of 8 bytes, and so is their stride.
// A work item makes 8 elements in each of ROWS rows, and loads all that it needs before it starts.
#include "pixels.cl"

// Eight bytes from `x` on, with a word on either side.
INLINE uint4 load_words(__global const uchar* image, Plane plane, int y, int x, int outside) {
  const int row = clamp(y, 0, plane.height - 1), spare_bits = 32 - 8 * CHANNELS;
  __global const uint* at = (__global const uint*)(image + row * plane.stride + x);
  const uint2 middle = *(__global const uint2*)at;
  const uint border = outside * 0x01010101u;
  const uint left = x > 0 ? at[-1] : outside == NEAREST ? middle.x << spare_bits : border;
  const uint right = x + 8 < plane.width * CHANNELS ? at[2] : outside == NEAREST ? middle.y >> spare_bits : border;
  return row == y || outside == NEAREST ? (uint4)(left, middle, right) : (uint4)border;
}

typedef struct {
  int8 left, middle, right;
} Row;

INLINE Row row_of(uint4 words) {
  const int16 bytes = (int16)(bytes_in(words.s0), bytes_in(words.s1), bytes_in(words.s2), bytes_in(words.s3));
#if CHANNELS == 1
  return (Row){bytes.s3456789a, bytes.s456789ab, bytes.s56789abc};
#elif CHANNELS == 3
  return (Row){bytes.s12345678, bytes.s456789ab, bytes.s789abcde};
#else
  return (Row){bytes.lo, bytes.s456789ab, bytes.hi};
#endif
}

// Defines a kernel that runs `statement` with the rows `above`, `level` and `below`, for the elements from `at` on.
#define WINDOW_KERNEL(name, parameters, statement)                                                                     \
  __kernel void name(__global const uchar* restrict source, Plane plane, int outside, Divisor per_row,                 \
                     __global uchar* restrict target parameters) {                                                     \
    const int2 item = item_place(per_row) * (int2)(8, ROWS);                                                           \
    if (item.y >= plane.height) return;                                                                                \
    uint4 words[ROWS + 2];                                                                                             \
    UNROLLED for (int i = 0; i < ROWS + 2; ++i) words[i] = load_words(source, plane, item.y - 1 + i, item.x, outside); \
    Row above = row_of(words[0]), level = row_of(words[1]);                                                            \
    UNROLLED for (int i = 0; i < ROWS; ++i) {                                                                          \
      const Row below = row_of(words[i + 2]);                                                                          \
      const int at = (item.y + i) * plane.width * CHANNELS + item.x;                                                   \
      if (item.y + i >= plane.height) return;                                                                          \
      statement;                                                                                                       \
      above = level, level = below;                                                                                    \
    }                                                                                                                  \
  }

void put(__global uchar* to, int8 bytes) { *(__global uint2*)to = (uint2)(word_of(bytes.lo), word_of(bytes.hi)); }

// Correlations

#define WEIGHTS , int16 weights, Divisor divisor
#define SUMS (weighed(above, weights.s012) + weighed(level, weights.s345) + weighed(below, weights.s678))

INLINE int8 weighed(Row row, int3 by) { return row.left * by.x + row.middle * by.y + row.right * by.z; }

INLINE int8 quotients(uint8 n, Divisor by) {
  return as_int8((by.y == 1 ? n : mul_hi(n, (uint8)by.y) + n) >> by.z);  // A power of two needs only the shift.
}

INLINE int8 as_bytes(int8 sums, Divisor by) { return min(quotients(as_uint8(max(sums, (int8)0)), by), (int8)255); }

INLINE uint4 as_words(int8 sums, Divisor by) {
  if (by.x > 1) sums = select(quotients(abs(sums), by), -quotients(abs(sums), by), sums < 0);
  const uint8 words = as_uint8(clamp(sums, (int8)SHRT_MIN, (int8)SHRT_MAX));
  return (words.even & 0xFFFF) | words.odd << 16;
}

WINDOW_KERNEL(correlate_uchar, WEIGHTS, put(target + at, as_bytes(SUMS, divisor)))
WINDOW_KERNEL(correlate_short, WEIGHTS, ((__global uint4*)target)[at >> 3] = as_words(SUMS, divisor))

// Ranks of the full box. Windows go in twos, across and down, and each takes first the pair that both have. So the
// compiler orders that pair once.

int8 least(int8 a, int8 b, int8 c) { return min(min(a, b), c); }
int8 most(int8 a, int8 b, int8 c) { return max(max(a, b), c); }
int8 median(int8 a, int8 b, int8 c) { return max(min(a, b), min(max(a, b), c)); }

#define BY_PIXEL(even, odd) select(even, odd, -((int8)(0, 1, 2, 3, 4, 5, 6, 7) / CHANNELS & 1))
#define ALONG(f, row) f(BY_PIXEL(row.middle, row.left), BY_PIXEL(row.right, row.middle), BY_PIXEL(row.left, row.right))
#define DOWN(down, along, a, b, c) down(ALONG(along, a), ALONG(along, b), ALONG(along, c))
#define OVER(down, along) (i & 1 ? DOWN(down, along, above, level, below) : DOWN(down, along, level, below, above))

WINDOW_KERNEL(rank_min, , put(target + at, OVER(least, least)))
WINDOW_KERNEL(rank_max, , put(target + at, OVER(most, most)))
WINDOW_KERNEL(rank_median, , put(target + at, median(OVER(most, least), OVER(median, median), OVER(least, most))))
