// Changes an image's format, eight pixels of two rows to a work item. engine/numerics/colors.py gives the arithmetic.
// FROM_YUV and TO_YUV are 0 or 1. One program serves each family, but with WHOLE_VECTORS, as camera frames have, it is
// made for the layouts FROM and TO alone.
#include "channels.cl"

// The planes of Y, U and V. Grey and RGB have only the first, with all their channels.
typedef struct {
  Plane y, u, v;
  int half_width, half_height;
} Format;

// Tells the compiler what the format holds anyway.
INLINE Format with_layout(Format format, int y_step, int u_step, int half_width, int half_height) {
  format.y.step = y_step, format.u.step = format.v.step = u_step;
  format.half_width = half_width, format.half_height = half_height;
  return format;
}

// With the chroma of `row` repeated.
INLINE Pixels read_yuv(__global const uchar* image, Format format, int y, int row, int x) {
  const Plane luma = format.y, u = format.u, v = format.v;
  int8 ys, pairs;
  if (luma.step == 2) {
    const Pixels both = load_pixels(image, y * luma.stride + 2 * x, 2);
    ys = luma.offset ? both.b : both.a, pairs = luma.offset ? both.a : both.b;
  } else {
    ys = load8(image, place_of(luma, y, x));
    if (!format.half_width) return (Pixels){ys, load8(image, place_of(u, y, x)), load8(image, place_of(v, y, x)), ys};
    const int us = place_of(u, row, x / 2), vs = place_of(v, row, x / 2);
    pairs = u.step == 2 ? load8(image, min(us, vs)) : zip(load4(image, us), load4(image, vs));
  }
  const int4 us = u.offset < v.offset ? pairs.even : pairs.odd, vs = u.offset < v.offset ? pairs.odd : pairs.even;
  return (Pixels){ys, zip(us, us), zip(vs, vs), ys};
}

INLINE Pixels read_row(__global const uchar* image, Format format, int y, int pair, int x) {
  return FROM_YUV ? read_yuv(image, format, y, format.half_height ? pair : y, x)
                  : load_pixels(image, place_of(format.y, y, x), format.y.step);
}

// Of channels in Q7.
#define WEIGH(w, a, b, c) \
  (ROUND_Q7(MULTIPLY_ROUNDED(a, w.s0) + MULTIPLY_ROUNDED(b, w.s1) + MULTIPLY_ROUNDED(c, w.s2)) + w.s3)

int8 to_bytes(int8 x) { return clamp(x, (int8)0, (int8)255); }

// One channel of the result, by a row of the matrix.
INLINE int8 mixed(Pixels in, int4 w) {
  if (!FROM_YUV) return to_bytes(WEIGH((w * (int4)(128, 128, 128, 1)), in.a, in.b, in.c));
  const int8 chroma = MULTIPLY_ROUNDED(in.b - 128, w.s1 * 128) + MULTIPLY_ROUNDED(in.c - 128, w.s2 * 128);
  return to_bytes((MULTIPLY_ROUNDED(in.a, w.s0 * 128) + (chroma + w.s3)) >> 5);
}

INLINE void write_rgb(__global uchar* image, Plane plane, int y, int x, Pixels in, int16 matrix, int swap) {
  Pixels out = {swap ? in.c : in.a, in.b, swap ? in.a : in.c, (int8)255};
  if (FROM_YUV || plane.step == 1) out.a = mixed(in, matrix.s0123);
  // Y has the same weight in all three.
  if (FROM_YUV && plane.step > 1) out.b = mixed(in, matrix.s0567), out.c = mixed(in, matrix.s09ab);
  store_pixels(image, place_of(plane, y, x), plane.step, out, plane.width - x);
}

int4 sum_of_four(int8 upper, int8 lower) { return upper.even + upper.odd + lower.even + lower.odd; }

// `other` is the row that shares its chroma, or the same again.
INLINE void write_yuv(__global uchar* image, Format format, int y, int x, Pixels in, Pixels other, int16 matrix) {
  const Plane luma = format.y, u = format.u, v = format.v;
  const int count = luma.width - x, halved = format.half_height;
  const int8 ys = FROM_YUV ? in.a : mixed(in, matrix.s0123);
  if (luma.step == 1) store8(image, place_of(luma, y, x), ys, count);
  if (!format.half_width) {
    store8(image, place_of(u, y, x), FROM_YUV ? in.b : mixed(in, matrix.s4567), count);
    store8(image, place_of(v, y, x), FROM_YUV ? in.c : mixed(in, matrix.s89ab), count);
  } else if (!(y & halved)) {
    const int4 a = sum_of_four(in.a, other.a) << 5, b = sum_of_four(in.b, other.b) << 5,
               c = sum_of_four(in.c, other.c) << 5;
    const int8 means = FROM_YUV ? ROUND_Q7((int8)(b, c))
                                : to_bytes((int8)(WEIGH(matrix.s4567, a, b, c), WEIGH(matrix.s89ab, a, b, c)));
    const int8 pairs = u.offset < v.offset ? zip(means.lo, means.hi) : zip(means.hi, means.lo);
    const int us = place_of(u, y >> halved, x / 2), vs = place_of(v, y >> halved, x / 2);
    if (luma.step == 2) {
      const Pixels both = {luma.offset ? pairs : ys, luma.offset ? ys : pairs, ys, ys};
      store_pixels(image, y * luma.stride + 2 * x, 2, both, count);
    } else if (u.step == 2) {
      store8(image, min(us, vs), pairs, count);
    } else {
      store4(image, us, means.lo, count / 2);
      store4(image, vs, means.hi, count / 2);
    }
  }
}

__kernel void recolor(__global const uchar* restrict source, __global uchar* restrict target, Format from, Format to,
                      int16 matrix, int swap, Divisor per_row) {
  const int2 item = item_place(per_row);
  const int x = 8 * item.x, y = 2 * item.y, last = from.y.height - 1;
  if (y > last) return;
#if WHOLE_VECTORS
  from = with_layout(from, FROM), to = with_layout(to, TO);
#endif
  const Pixels upper = read_row(source, from, y, item.y, x),
               lower = read_row(source, from, min(y + 1, last), item.y, x);
#if TO_YUV
  write_yuv(target, to, y, x, upper, to.half_height ? lower : upper, matrix);
  if (y < last) write_yuv(target, to, y + 1, x, lower, lower, matrix);
#else
  write_rgb(target, to.y, y, x, upper, matrix, swap);
  if (y < last) write_rgb(target, to.y, y + 1, x, lower, matrix, swap);
#endif
}
