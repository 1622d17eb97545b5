// Splits and merges the channels of eight pixels, which have `step` bytes each.
#include "pixels.cl"

typedef struct {
  int8 a, b, c, d;
} Pixels;

// Grey fills all four channels.
INLINE Pixels load_pixels(__global const uchar* image, int at, int step) {
  const int8 p = load8(image, at);
  if (step == 1) return (Pixels){p, p, p, p};
  const int8 q = load8(image, at + 8);
  if (step == 2) return (Pixels){(int8)(p.even, q.even), (int8)(p.odd, q.odd), p, p};
  const int8 r = load8(image, at + 16);
  if (step == 3) {
    return (Pixels){(int8)(p.s036, q.s147, r.s25), (int8)(p.s147, q.s25, r.s036), (int8)(p.s25, q.s036, r.s147), p};
  }
  const int8 s = load8(image, at + 24);
  return (Pixels){(int8)(p.s04, q.s04, r.s04, s.s04), (int8)(p.s15, q.s15, r.s15, s.s15),
                  (int8)(p.s26, q.s26, r.s26, s.s26), (int8)(p.s37, q.s37, r.s37, s.s37)};
}

int8 zip(int4 a, int4 b) { return (int8)(a.s0, b.s0, a.s1, b.s1, a.s2, b.s2, a.s3, b.s3); }

// It stops after `count` pixels.
INLINE void store_pixels(__global uchar* image, int at, int step, Pixels pixels, int count) {
  const int8 a = pixels.a, b = pixels.b, c = pixels.c, d = pixels.d;
#define PUT(k, bytes) store8(image, at + 8 * k, bytes, count * step - 8 * k)
  if (step == 1) {
    PUT(0, a);
  } else if (step == 2) {
    PUT(0, zip(a.lo, b.lo));
    PUT(1, zip(a.hi, b.hi));
  } else if (step == 3) {
    PUT(0, (int8)(a.s0, b.s0, c.s0, a.s1, b.s1, c.s1, a.s2, b.s2));
    PUT(1, (int8)(c.s2, a.s3, b.s3, c.s3, a.s4, b.s4, c.s4, a.s5));
    PUT(2, (int8)(b.s5, c.s5, a.s6, b.s6, c.s6, a.s7, b.s7, c.s7));
  } else {
    const int8 ac_low = zip(a.lo, c.lo), bd_low = zip(b.lo, d.lo), ac_high = zip(a.hi, c.hi), bd_high = zip(b.hi, d.hi);
    PUT(0, zip(ac_low.lo, bd_low.lo));
    PUT(1, zip(ac_low.hi, bd_low.hi));
    PUT(2, zip(ac_high.lo, bd_high.lo));
    PUT(3, zip(ac_high.hi, bd_high.hi));
  }
}

// `plane` starts at a whole pixel.
__kernel void extract_channel(__global const uchar* restrict source, __global uchar* restrict target, Plane plane,
                              int channel, Divisor per_row) {
  const int2 item = item_place(per_row);
  const int x = 8 * item.x, y = item.y;
  if (y >= plane.height) return;
  const Pixels pixels = load_pixels(source, place_of(plane, y, x), plane.step);
  const int8 wanted = channel == 0 ? pixels.a : channel == 1 ? pixels.b : channel == 2 ? pixels.c : pixels.d;
  store8(target, y * plane.width + x, wanted, plane.width - x);
}

__kernel void combine_channels(__global uchar* restrict target, int offset, int step, int size, __global const uchar* a,
                               __global const uchar* b, __global const uchar* c, __global const uchar* d) {
  const int at = 8 * item_index();
  if (at >= size) return;
  const Pixels pixels = {load8(a, at), load8(b, at), c ? load8(c, at) : (int8)0, d ? load8(d, at) : (int8)0};
  store_pixels(target, offset + at * step, step, pixels, size - at);
}
