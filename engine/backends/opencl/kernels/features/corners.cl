// Scores every pixel as a corner, and lists the best. The bits of a positive float compare as its value does.
// A kernel that scores also empties the list.
#include "gradients.cl"

// A, B and C of one column of a block.
float3 column_sums(GRADIENTS, int2 at, int reach, bool repeat) {
#define GRADIENT(dy) convert_float2(gradient_at(PASS_GRADIENTS, at + (int2)(0, dy), repeat))
  const float2 middle = GRADIENT(0);
  float3 sums = middle.xyx * middle.xyy;
  for (int i = 1; i <= reach; ++i) {
    const float2 above = GRADIENT(-i), below = GRADIENT(i);
    sums += above.xyx * above.xyy + below.xyx * below.xyy;
  }
  return sums;
}

// In the order of operations that engine/primitives/features.py gives.
__kernel void score_harris(GRADIENTS, int reach, int repeat, float sensitivity, float factor, __global float* scores,
                           __global uint* count) {
  const int2 at = item_place(width);
  if (at.y >= height) return;
#define COLUMN(dx) column_sums(PASS_GRADIENTS, at + (int2)(dx, 0), reach, repeat)
  float3 sums = COLUMN(0);
  for (int i = 1; i <= reach; ++i) sums += COLUMN(-i) + COLUMN(i);
  const float a = sums.x, b = sums.y, c = sums.z;
  scores[item_index()] = (a * b - c * c - sensitivity * ((a + b) * (a + b))) * factor;
  if (!item_index()) *count = 0;
}

// The least contrast along the best arc of nine.
__kernel void score_fast(__global const uchar* source, Plane plane, Divisor width, __global int* scores,
                         __global uint* count) {
  const int2 at = item_place(width);
  if (at.y >= plane.height) return;
  int best = 0;
  if (holds((Area){3, plane.height - 3, 3, plane.width - 3}, at.y, at.x)) {
    const int circle[] = {0, 1, 2, 3, 3, 3, 2, 1, 0, -1, -2, -3, -3, -3, -2, -1};  // x, and y a quarter turn on.
    source += place_of(plane, at.y, at.x);
    int ring[16], lows[16], highs[16];
    UNROLLED for (int k = 0; k < 16; ++k) ring[k] = source[circle[(k + 4) % 16] * plane.stride + circle[k]];
    UNROLLED for (int k = 0; k < 16; ++k) {
      lows[k] = min(ring[k], min(ring[(k + 1) % 16], ring[(k + 2) % 16]));
      highs[k] = max(ring[k], max(ring[(k + 1) % 16], ring[(k + 2) % 16]));
    }
    int bright = 0, dark = 255;  // NVIDIA's compiler gets the greatest of negated maxima wrong.
    UNROLLED for (int k = 0; k < 16; ++k) {
      bright = max(bright, min(lows[k], min(lows[(k + 3) % 16], lows[(k + 6) % 16])));
      dark = min(dark, max(highs[k], max(highs[(k + 3) % 16], highs[(k + 6) % 16])));
    }
    best = max(sub_sat((uint)bright, (uint)*source), sub_sat((uint)*source, (uint)dark));
  }
  scores[item_index()] = best;
  if (!item_index()) *count = 0;
}

__kernel void list_corners(__global const int* scores, Divisor width, int height, Area area, int threshold,
                           int only_peaks, __global uint2* entries, __global uint* count) {
  const int2 at = item_place(width);
  if (!holds(area, at.y, at.x)) return;
  const int score = scores[item_index()];
  if (score <= threshold) return;
  for (int k = 0; only_peaks && k < 9; ++k) {
    const int y = at.y + k / 3 - 1, x = at.x + k % 3 - 1;
    const int rival = holds((Area){0, height, 0, width.x}, y, x) ? scores[y * width.x + x] : 0;
    if (rival > score || (rival == score && k > 4)) return;
  }
  entries[atomic_inc(count)] = (uint2)(score, (uint)at.y << 16 | at.x);
}
