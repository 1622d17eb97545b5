// The transforms of Winograd's F(TILE, 3), at the points of native/kernels/products/winograd.hpp. Between them lies a
// matrix product for each point. A work item takes one square of one channel.
#include "products.cl"

#define SIDE (TILE + 2)

#if TILE == 2
__constant float OF_ELEMENTS[4][4] = {{-1, 0, 1, 0}, {0, 1, 1, 0}, {0, -1, 1, 0}, {0, -1, 0, 1}};
__constant float OF_WEIGHTS[4][3] = {{-1, 0, 0}, {.5f, .5f, .5f}, {.5f, -.5f, .5f}, {0, 0, 1}};
__constant float OF_PRODUCTS[2][4] = {{1, 1, 1, 0}, {0, 1, -1, 1}};
#else
#define A .625f
#define B 1.5f
#define AA (A * A)
#define BB (B * B)
// The rows for the point p, where q is of the other pair.
#define ELEMENTS_AT(p, qq) \
  { 0, -(p)*qq, -qq, p, 1, 0 }
#define OVER(p, qq) (2 * (p) * (p) * ((p) * (p)-qq))
#define WEIGHTS_AT(p, qq) \
  { 1 / OVER(p, qq), (p) / OVER(p, qq), (p) * (p) / OVER(p, qq) }
__constant float OF_ELEMENTS[6][6] = {
    {AA * BB, 0, -AA - BB, 0, 1, 0}, ELEMENTS_AT(A, BB), ELEMENTS_AT(-A, BB), ELEMENTS_AT(B, AA), ELEMENTS_AT(-B, AA),
    {0, AA* BB, 0, -AA - BB, 0, 1}};
__constant float OF_WEIGHTS[6][3] = {{1 / (AA * BB), 0, 0}, WEIGHTS_AT(A, BB),  WEIGHTS_AT(-A, BB),
                                     WEIGHTS_AT(B, AA),     WEIGHTS_AT(-B, AA), {0, 0, 1}};
__constant float OF_PRODUCTS[4][6] = {
    {1, 1, 1, 1, 1, 0}, {0, A, -A, B, -B, 0}, {0, AA, AA, BB, BB, 0}, {0, AA* A, -AA* A, BB* B, -BB* B, 1}};
#endif

// out = matrix · inᵀ, so that doing it twice gives matrix · in · matrixᵀ. IN(j, k) is read a row at a time, just before
// its use, since a whole square beside `out` would not fit in a Mali's registers.
#define APPLY(matrix, IN, out, height, width, depth)                             \
  UNROLLED for (int j = 0; j < width; ++j) {                                     \
    float row[depth];                                                            \
    UNROLLED for (int k = 0; k < depth; ++k) row[k] = IN(j, k);                  \
    UNROLLED for (int i = 0; i < height; ++i) {                                  \
      out[i][j] = -0.f;                                                          \
      UNROLLED for (int k = 0; k < depth; ++k) {                                 \
        if (matrix[i][k] != 0) out[i][j] = mad(matrix[i][k], row[k], out[i][j]); \
      }                                                                          \
    }                                                                            \
  }
#define HALFWAY(j, k) halfway[j][k]

// From packed weights to packed weights. `count` is the size of one tap's or point's matrix.
__kernel void transform_weights(__global const WEIGHT* taps, __global float* points, uint count) {
  if (item_index() >= count) return;
  float halfway[SIDE][3], out[SIDE][SIDE];
#define TAP(j, k) ONE_WEIGHT(taps, (3 * j + k) * count + item_index())
  APPLY(OF_WEIGHTS, TAP, halfway, SIDE, 3, 3)
  APPLY(OF_WEIGHTS, HALFWAY, out, SIDE, SIDE, 3)
  UNROLLED for (int i = 0; i < SIDE * SIDE; ++i) points[i * count + item_index()] = out[i / SIDE][i % SIDE];
}

// To [point, tile, channel].
__kernel void transform_elements(WINDOWS, __global float* points, uint count, Divisor tiles_down,
                                 Divisor tiles_across) {
  if (item_index() >= count) return;
  const uint4 at = unravel(item_index(), tiles_down, tiles_across, channels);
  float halfway[SIDE][SIDE], out[SIDE][SIDE];
  const int top = start_of(rows, at.y * TILE), left = start_of(columns, at.z * TILE);
#define PIXEL(j, k) \
  (is_inside(top + j, left + k, rows, columns) ? ELEMENT(place_of(from, (int3)(at.x, top + j, left + k), at.w)) : 0)
  APPLY(OF_ELEMENTS, PIXEL, halfway, SIDE, SIDE, SIDE)
  APPLY(OF_ELEMENTS, HALFWAY, out, SIDE, SIDE, SIDE)
  UNROLLED for (int i = 0; i < SIDE * SIDE; ++i) points[i * count + item_index()] = out[i / SIDE][i % SIDE];
}

// From [point, tile, output channel].
__kernel void transform_products(__global const float* points, uint count, RESULTS, int height, int width,
                                 Divisor tiles_down, Divisor tiles_across, Divisor output_channels) {
  if (item_index() >= count) return;
  const uint4 at = unravel(item_index(), tiles_down, tiles_across, output_channels);
  float halfway[TILE][SIDE], out[TILE][TILE];
#define POINT(j, k) points[(SIDE * j + k) * count + item_index()]
  APPLY(OF_PRODUCTS, POINT, halfway, TILE, SIDE, SIDE)
  APPLY(OF_PRODUCTS, HALFWAY, out, TILE, TILE, SIDE)
  float4 lines[TILE];
  UNROLLED for (int i = 0; i < TILE; ++i) lines[i] = (float4)(out[i][0], out[i][1], out[i][TILE - 2], out[i][TILE - 1]);
  const int3 first = (int3)(at.x, at.y * TILE, at.z * TILE);
  ROLLED for (int3 element = first; element.y < min(first.y + TILE, height); ++element.y) {
    finish(lines[0], min(TILE, width - first.z), COLUMNS, element, at.w, GIVEN_RESULTS);
    UNROLLED for (int i = 1; i < TILE; ++i) lines[i - 1] = lines[i];
  }
}
