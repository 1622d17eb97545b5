// What the kernels that change an image's format share. engine/numerics/colors.py gives the arithmetic.
// FROM_YUV and TO_YUV are 0 or 1.
#include "channels.cl"

// The planes of Y, U and V. Grey and RGB have only the first, with all their channels.
typedef struct {
  Plane y, u, v;
  int half_width, half_height;
} Format;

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

// The pixels of an RGB or grey target, which has `step` bytes for each.
INLINE Pixels to_rgb(Pixels in, int step, int16 matrix, int swap) {
  Pixels out = {swap ? in.c : in.a, in.b, swap ? in.a : in.c, (int8)255};
  if (FROM_YUV || step == 1) out.a = mixed(in, matrix.s0123);
  // Y has the same weight in all three.
  if (FROM_YUV && step > 1) out.b = mixed(in, matrix.s0567), out.c = mixed(in, matrix.s09ab);
  return out;
}

int4 sum_of_four(int8 upper, int8 lower) { return upper.even + upper.odd + lower.even + lower.odd; }

// The U (lo) and V (hi) of each pair of pixels. `other` is the row that shares them, or the same again.
INLINE int8 shared_chroma(Pixels in, Pixels other, int16 matrix) {
  const int4 a = sum_of_four(in.a, other.a) << 5, b = sum_of_four(in.b, other.b) << 5,
             c = sum_of_four(in.c, other.c) << 5;
  return FROM_YUV ? ROUND_Q7((int8)(b, c))
                  : to_bytes((int8)(WEIGH(matrix.s4567, a, b, c), WEIGH(matrix.s89ab, a, b, c)));
}
