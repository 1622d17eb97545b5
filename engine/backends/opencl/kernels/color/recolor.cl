// Changes the format of an image whose rows are whole vectors, as camera frames have. A work item takes eight pixels of
// two rows, and a program is made for the layouts FROM and TO alone.
#define WHOLE_VECTORS 1
#include "colors.cl"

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

INLINE void write_rgb(__global uchar* image, Plane plane, int y, int x, Pixels in, int16 matrix, int swap) {
  store_pixels(image, place_of(plane, y, x), plane.step, to_rgb(in, plane.step, matrix, swap), plane.width - x);
}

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
    const int8 means = shared_chroma(in, other, matrix);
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
  from = with_layout(from, FROM), to = with_layout(to, TO);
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
