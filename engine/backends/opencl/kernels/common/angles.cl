// The direction of a vector, in turns from 0 to 1. It rounds as engine/backends/cpu/native/kernels/common/angles.hpp
// does.
#include "common.cl"

// For whole numbers x and y. With `folded`, opposite directions count as one, from 0 to ½.
float turns(float x, float y, bool folded, bool fine) {
  const float across = fabs(x), down = fabs(y);
  const float t = divide(fmin(across, down), fmax(fmax(across, down), 1)), s = t * t;
  const float rough = (0.0126271752f * s - 0.0459464512f) * s + 0.158416133f;
  const float tail = (-0.00186515375f * s + 0.0083790743f) * s - 0.018529839f;
  float angle = (fine ? ((tail * s + 0.0308029031f) * s - 0.0529385665f) * s + 0.159151317f : rough) * t;
  if (down > across) angle = 0.25f - angle;
  if (folded) return x * y < 0 ? 0.5f - angle : angle;
  if (x < 0) angle = 0.5f - angle;
  return y < 0 ? 1 - angle : angle;
}
