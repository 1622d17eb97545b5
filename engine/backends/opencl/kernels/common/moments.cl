// Mean and variance in F32 alone, as accurate at a large mean as at zero.
//
// A work item takes a BATCH of values into registers, and sums their distances from the batch's own mean. Batches are
// merged by the pairwise update of Chan, Golub and LeVeque, with the mean held as the sum of two floats.
// Squares overflow from 1e19 and vanish under 1e-19, so such values are measured again, times a power of two.
#include "common.cl"

// x: the count. y + z: the mean. w: the sum of squared distances from it.
typedef float4 Moments;

// a + b, and what rounding took from it.
float2 exact_sum(float a, float b) {
  const float sum = a + b, b_part = sum - a;
  return (float2)(sum, isfinite(sum) ? (a - (sum - b_part)) + (b - b_part) : 0);
}

Moments merge(Moments a, Moments b) {
  if (a.x == 0 || b.x == 0) return a.x == 0 ? b : a;
  const float count = a.x + b.x, share = b.x / count, delta = (b.y - a.y) + (b.z - a.z);
  // An infinite mean must stay one, and ∞ + (x − ∞) would be NaN.
  const float2 mean = isfinite(delta) ? exact_sum(a.y, a.z + delta * share) : (float2)(a.y + b.y, 0);
  return (Moments)(count, mean, (a.w + b.w) + delta * delta * (a.x * share));
}

// Of the first `count` values. A value is x + y, and where y is the constant −0 the compiler drops it.
Moments batch_moments(const float2* values, uint count) {
  float center = 0, sum = 0, squares = 0;
  const float share = 1.0f / count;
  UNROLLED for (uint k = 0; k < BATCH; ++k) center += k < count ? values[k].x - values[0].x : 0;
  center = isfinite(values[0].x) ? values[0].x + center * share : values[0].x;
  if (!isfinite(center)) {
    center = 0;
    UNROLLED for (uint k = 0; k < BATCH; ++k) center += k < count ? values[k].x : 0;
    return (Moments)(count, center, 0, NAN);
  }
  UNROLLED for (uint k = 0; k < BATCH; ++k) {
    const float distance = k < count ? (values[k].x - center) + values[k].y : 0;
    sum += distance;
    squares = mad(distance, distance, squares);
  }
  return (Moments)(count, center, sum * share, squares - sum * (sum * share));
}

// Merges into `moments` what VALUE(index) gives for one lane's share of `count` values. `lanes` work items take
// neighbouring values, and `parts` such teams take turns.
#define MEASURE(moments, VALUE, count, lane, lanes, part, parts)                                     \
  for (uint at = (part) * (lanes)*BATCH + (lane); at < (count); at += (parts) * (lanes)*BATCH) {     \
    float2 values[BATCH];                                                                            \
    if (at + (BATCH - 1) * (lanes) < (count)) {                                                      \
      UNROLLED for (uint k = 0; k < BATCH; ++k) values[k] = VALUE(at + k * (lanes));                 \
      moments = merge(moments, batch_moments(values, BATCH));                                        \
    } else {                                                                                         \
      UNROLLED for (uint k = 0; k < BATCH; ++k) values[k] = VALUE(min(at + k * (lanes), (count)-1)); \
      moments = merge(moments, batch_moments(values, ((count)-at - 1) / (lanes) + 1));               \
    }                                                                                                \
  }

// Rounding can leave a hair below zero. NaN stays NaN.
float variance(Moments moments) { return (moments.w < 0 ? 0 : moments.w) / moments.x; }

// The power of two with which to measure again, or 0 if `spread` can be trusted.
int rescaling(float mean, float spread) {
  if (!(spread < 1e28f)) return -80;
  return spread < 1e-30f && fabs(mean) < 0x1p-20f ? 90 : 0;
}
