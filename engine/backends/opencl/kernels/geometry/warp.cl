// Reads each pixel at a position that two maps give, or else a matrix, whose third row is 0 0 1 if it is affine.
#include "pixels.cl"

float project(float4 row, float2 at) { return at.x * row.x + (row.y * at.y + row.z); }

__kernel void warp(__global const uchar* restrict source, __global uchar* restrict target, Plane plane,
                   __global const float* map_x, __global const float* map_y, float16 matrix, int bilinear, int outside,
                   int nowhere, Divisor width, int height) {
  const int2 item = item_place(width);
  if (item.y >= height) return;
  float2 at = convert_float2(item);
  if (map_x) {
    at = (float2)(map_x[item_index()], map_y[item_index()]);
  } else {
    const float depth = project(matrix.s89ab, at);
    at = (float2)(project(matrix.s0123, at), project(matrix.s4567, at));
    if (depth != 1) at = (float2)(divide(at.x, depth), divide(at.y, depth));
  }
  const bool finite = isfinite(at.x) && isfinite(at.y);
  at = finite ? clamp(bilinear ? at : at + 0.5f, (float2)-1, (float2)(plane.width, plane.height)) : (float2)0;
  const int2 whole = convert_int2(floor(at)), share = convert_int2((at - floor(at)) * 32767);

  for (int channel = 0; channel < plane.channels; ++channel) {
#define BESIDE(dy, dx) pixel_at(source + channel, plane, whole.y + dy, whole.x + dx, outside)
    int value = BESIDE(0, 0);
    if (bilinear)
      value = ROUND_Q7(blend_four((int4)(value, BESIDE(0, 1), BESIDE(1, 0), BESIDE(1, 1)), share.x, share.y));
    target[item_index() * plane.channels + channel] = finite ? value : nowhere;
  }
}
