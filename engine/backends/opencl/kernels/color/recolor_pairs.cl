// Changes the format of an image of any width, a byte at a time. A work item takes two pixels of two rows. They fill
// the first two places of `Pixels`, and the compiler drops the work on the others.
#include "colors.cl"

// The bytes of one channel for the pixel at `x` and the next. It is halved across if `halved`.
int8 load_pair(__global const uchar* image, Plane plane, int y, int x, int halved) {
  const int next = min((x + 1) >> halved, plane.width - 1);
  return (int8)(image[place_of(plane, y, x >> halved)], image[place_of(plane, y, next)], 0, 0, 0, 0, 0, 0);
}

void store_pair(__global uchar* image, Plane plane, int y, int x, int8 bytes) {
  image[place_of(plane, y, x)] = bytes.s0;
  if (x + 1 < plane.width) image[place_of(plane, y, x + 1)] = bytes.s1;
}

INLINE Pixels read_pair(__global const uchar* image, Format format, int y, int x) {
  const int8 first = load_pair(image, format.y, y, x, 0);
  if (FROM_YUV) {
    const int row = y >> format.half_height, halved = format.half_width;
    return (Pixels){first, load_pair(image, format.u, row, x, halved), load_pair(image, format.v, row, x, halved),
                    first};
  }
  if (format.y.step == 1) return (Pixels){first, first, first, first};
  return (Pixels){first, load_pair(image + 1, format.y, y, x, 0), load_pair(image + 2, format.y, y, x, 0), first};
}

// `other` is the row that shares its chroma, or the same again.
INLINE void write_pair(__global uchar* image, Format format, int y, int x, Pixels in, Pixels other, int16 matrix,
                       int swap) {
#if TO_YUV
  store_pair(image, format.y, y, x, FROM_YUV ? in.a : mixed(in, matrix.s0123));
  if (!format.half_width) {
    store_pair(image, format.u, y, x, FROM_YUV ? in.b : mixed(in, matrix.s4567));
    store_pair(image, format.v, y, x, FROM_YUV ? in.c : mixed(in, matrix.s89ab));
  } else if (!(y & format.half_height)) {
    const int8 means = shared_chroma(in, other, matrix);
    image[place_of(format.u, y >> format.half_height, x / 2)] = means.lo.s0;
    image[place_of(format.v, y >> format.half_height, x / 2)] = means.hi.s0;
  }
#else
  const Pixels out = to_rgb(in, format.y.step, matrix, swap);
  store_pair(image, format.y, y, x, out.a);
  if (format.y.step > 1) store_pair(image + 1, format.y, y, x, out.b), store_pair(image + 2, format.y, y, x, out.c);
  if (format.y.step > 3) store_pair(image + 3, format.y, y, x, out.d);
#endif
}

__kernel void recolor_pairs(__global const uchar* restrict source, __global uchar* restrict target, Format from,
                            Format to, int16 matrix, int swap, Divisor per_row) {
  const int2 at = 2 * item_place(per_row);
  const int last = from.y.height - 1;
  if (at.y > last) return;
  const Pixels upper = read_pair(source, from, at.y, at.x), lower = read_pair(source, from, min(at.y + 1, last), at.x);
  write_pair(target, to, at.y, at.x, upper, to.half_height ? lower : upper, matrix, swap);
  if (at.y < last) write_pair(target, to, at.y + 1, at.x, lower, lower, matrix, swap);
}
