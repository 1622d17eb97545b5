// Thresholds, and the length and direction of gradients of the type GRADIENT. A last vector runs into spare bytes.
#include "angles.cl"
#include "pixels.cl"
#include "wide.cl"

// `how` is the least and the greatest value that pass, and the results for passing and for failing.
uint passed(uint word, int4 how) {
  return word_of(select((int4)how.w, (int4)how.z, as_uint4(bytes_in(word) - how.x) <= (uint)(how.y - how.x)));
}

__kernel void threshold(__global const uint4* restrict source, __global uint4* restrict target, int4 how, uint count) {
  if (item_index() >= count) return;
  const uint4 words = source[item_index()];
  target[item_index()] =
      (uint4)(passed(words.x, how), passed(words.y, how), passed(words.z, how), passed(words.w, how));
}

#define GRADIENTS JOIN(GRADIENT, 8)
#define EACH_OF(f, x, y, variant)                                                                        \
  (int8)(f(x.s0, y.s0, variant), f(x.s1, y.s1, variant), f(x.s2, y.s2, variant), f(x.s3, y.s3, variant), \
         f(x.s4, y.s4, variant), f(x.s5, y.s5, variant), f(x.s6, y.s6, variant), f(x.s7, y.s7, variant))

uint size_of(int x) { return min((uint)x, -(uint)x); }  // PoCL gets abs(INT_MIN) wrong.

int length_of(int x, int y, int euclidean) {
  if (!euclidean) return min(add_sat(size_of(x), size_of(y)), (uint)INT_MAX);
  const float rough = sqrt((float)x * x + (float)y * y);
  if (sizeof(GRADIENT) == 2 || rough == 0) return rough + 0.5f;
  // A float lacks the digits, so take one of Newton's steps from the exact remainder.
  const uint whole = rough + 0.5f;
  const Wide square = plus(product(size_of(x), size_of(x)), product(size_of(y), size_of(y)));
  const int step = rint(to_float(minus(square, product(whole, whole))) / (whole + rough));
  return min(whole + step, (uint)INT_MAX);
}

__kernel void magnitude(__global const GRADIENTS* xs, __global const GRADIENTS* ys, __global GRADIENTS* restrict target,
                        int euclidean, uint count) {
  if (item_index() >= count) return;
  const GRADIENTS x = xs[item_index()], y = ys[item_index()];
  target[item_index()] = JOIN(JOIN(convert_, GRADIENTS), _sat)(EACH_OF(length_of, x, y, euclidean));
}

int steps_of(int x, int y, int folded) {
  const int steps = rint(turns(x, y, folded, false) * (folded ? 360 : 256));
  return steps == (folded ? 180 : 256) ? 0 : steps;
}

__kernel void phase(__global const GRADIENTS* xs, __global const GRADIENTS* ys, __global uchar* restrict target,
                    int folded, uint count) {
  if (item_index() >= count) return;
  const GRADIENTS x = xs[item_index()], y = ys[item_index()];
  store8(target, 8 * item_index(), EACH_OF(steps_of, x, y, folded), 8);
}
