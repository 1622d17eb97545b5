// One level of Lucas-Kanade tracking. A group takes a point, and all its items take the same branches.
// The gradients of a window's first KEPT pixels are found only once.
#include "pixels.cl"

typedef struct {
  float x, y, strength, scale, orientation, tracking_status, error;
} KeyPoint;

bool fits(Plane plane, float2 middle, float reach) {
  return middle.x >= reach && middle.x < plane.width - 1 - reach && middle.y >= reach &&
         middle.y < plane.height - 1 - reach;
}

// At `by` from `middle`, between pixels.
float sampled(__global const uchar* image, Plane plane, int outside, float2 middle, int2 by) {
  const int2 at = convert_int2(middle) + by;
  const float2 share = middle - floor(middle);
#define DOWN(dx) \
  (float2)(pixel_at(image, plane, at.y, at.x + dx, outside), pixel_at(image, plane, at.y + 1, at.x + dx, outside))
  const float2 rows = DOWN(0) + (DOWN(1) - DOWN(0)) * share.x;
  return rows.x + (rows.y - rows.x) * share.y;
}

// Scharr's gradient over 32, and the value.
float4 described(__global const uchar* image, Plane plane, int outside, float2 middle, int2 by) {
  float4 result = 0;
  for (int k = 0; k < 9; ++k) {
    const int2 step = (int2)(k % 3, k / 3) - 1;
    const float weight = (k % 2 ? 10 : 3) / 32.0f;
    result += sampled(image, plane, outside, middle, by + step) * (float4)(convert_float2(step) * weight, k == 4, 0);
  }
  return result;
}

__kernel void track(__global const uchar* old_image, Plane old_plane, __global const uchar* new_image, Plane new_plane,
                    __global const KeyPoint* points, __global const KeyPoint* guesses, __global KeyPoint* target,
                    float scale, float gain, int side, int iterations, float epsilon, int outside) {
  __local float4 shared[MOST_GROUP], kept[KEPT];
  const uint index = group_index();
  KeyPoint point = points[index];
  const KeyPoint given = guesses[index];
  const float2 middle = (float2)(point.x, point.y) * scale;
  float2 guess = (float2)(given.x, given.y) * gain, last = INFINITY;
  const bool wanted = point.tracking_status != 0 && given.tracking_status != 0;
  const int reach = side / 2, size = side * side;
#define OFFSET(i) ((int2)(i % side, i / side) - reach)
#define DESCRIBED(i) described(old_image, old_plane, outside, middle, OFFSET(i))

  bool tracked = wanted && fits(old_plane, middle, reach);
  float4 sums = 0;
  for (int i = local_index(); tracked && i < size; i += group_size()) {
    const float4 pixel = DESCRIBED(i);
    if (i < KEPT) kept[i] = pixel;
    sums += pixel.xyxw * pixel.xyyw;
  }
  REDUCE_GROUP(shared, sums, PLUS);
  const float a = sums.x, b = sums.y, c = sums.z, determinant = fma(a, b, -c * c) + fma(-c, c, c * c);
  // The determinant over the greater eigenvalue is the smaller one, with nothing left to cancel.
  tracked = tracked && 2 * determinant / (a + b + hypot(a - b, 2 * c)) >= 0.1024f * size;

  bool going = tracked && iterations > 0;
  for (int turn = 1; going; ++turn) {
    tracked = fits(new_plane, guess, reach);
    sums = 0;
    for (int i = local_index(); tracked && i < size; i += group_size()) {
      const float4 pixel = i < KEPT ? kept[i] : DESCRIBED(i);
      sums += pixel * (pixel.z - sampled(new_image, new_plane, outside, guess, OFFSET(i)));
    }
    REDUCE_GROUP(shared, sums, PLUS);
    const float2 step = (float2)(b * sums.x - c * sums.y, a * sums.y - c * sums.x) / determinant;
    const bool done = !tracked || turn == iterations || step.x * step.x + step.y * step.y <= epsilon;
    const bool swings = all(fabs(step + last) < 0.01f);
    guess += swings && !done ? step / 2 : step;
    going = !done && !swings, last = step;
  }

  barrier(CLK_GLOBAL_MEM_FENCE);  // The target may be the guesses.
  if (!wanted || (!tracked && scale == 1)) {
    point.tracking_status = 0;
  } else {
    point.x = guess.x, point.y = guess.y;
  }
  if (!local_index()) target[index] = point;
}
