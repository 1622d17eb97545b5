// Reads F32 maps with their channels last at positions that come with each run. An item gives one result.
// `maps` holds their count, height, width and channels.
#include "functions.cl"

enum { ZEROS, BORDER, REFLECTION };

// A pixel along one axis. One with no weight is never read, since it might be infinite.
typedef struct {
  int index;
  float weight;
} Neighbour;

float term(__global const float* source, int4 maps, int item, Neighbour row, Neighbour column) {
  const float weight = row.weight * column.weight;
  return weight == 0 ? 0 : weight * source[((item * maps.y + row.index) * maps.z + column.index) * maps.w];
}

Neighbour on_grid(float normalized, int size, int tap, int taps, int padding, int aligns_corners) {
  const float exact = aligns_corners ? (normalized + 1) * 0.5f * (size - 1) : ((normalized + 1) * size - 1) * 0.5f;
  const float at = exact > -0x1p22f ? fmin(exact, 0x1p22f) : -0x1p22f;
  const float before = taps == 1 ? rint(at) : floor(at), share = at - before;
  const float near = 2 * tap < taps ? 1 - share : share, far = 2 * tap < taps ? share : 1 - share;
  const float cubic = tap % 3 ? near * (1 + far - 1.25f * far * far) : -0.75f * far * near * near;
  const float weight = taps == 1 ? 1 : taps == 2 ? near : cubic;
  const int index = (int)before + tap - taps / 4;
  if (index >= 0 && index < size) return (Neighbour){index, weight};
  if (padding != REFLECTION) return (Neighbour){clamp(index, 0, size - 1), padding == ZEROS ? 0 : weight};
  const int period = max(1, 2 * (size - aligns_corners)), folded = (index % period + period) % period;
  return (Neighbour){folded < size ? folded : period - folded - 1 + aligns_corners, weight};
}

__kernel void sample_grid(__global const float* source, __global const float2* grid, __global float* target, int4 maps,
                          Divisor channels, Divisor positions, int taps, int padding, int aligns_corners, uint size) {
  if (item_index() >= size) return;
  const uint position = quotient(item_index(), channels);
  const float2 at = grid[position];
  source += modulo(item_index(), channels);
  float sum = 0;
  ROLLED for (int i = 0; i < taps; ++i) {
    const Neighbour row = on_grid(at.y, maps.y, i, taps, padding, aligns_corners);
    ROLLED for (int j = 0; j < taps; ++j) {
      sum += term(source, maps, quotient(position, positions), row,
                  on_grid(at.x, maps.z, j, taps, padding, aligns_corners));
    }
  }
  target[item_index()] = sum;
}

// A bin along one axis.
typedef struct {
  float start, length;
  int samples;
} Side;

Side side_of(float low, float high, int bin, int bins, float scale, int is_aligned, int samples) {
  const float shift = 0.5f * is_aligned, start = low * scale - shift, extent = high * scale - shift - start;
  const float length = divide(!is_aligned && extent < 1 ? 1 : extent, bins), count = samples ? samples : ceil(length);
  return (Side){start + bin * length, length, count > 0 && count <= 1024 ? (int)count : 0};
}

// Each sample has two.
Neighbour in_bin(Side side, int number, int size) {
  const float exact = side.start + divide((number / 2 + 0.5f) * side.length, side.samples);
  if (!(exact >= -1 && exact <= size)) return (Neighbour){0, 0};
  const float at = clamp(exact, 0.0f, size - 1.0f), share = at - floor(at);
  return (Neighbour){min((int)at + number % 2, size - 1), number % 2 ? share : 1 - share};
}

__kernel void align_regions(__global const float* source, __global const float* regions, __global float* target,
                            int4 maps, Divisor channels, Divisor rows, Divisor columns, float scale, int is_aligned,
                            int samples, int takes_greatest, uint size) {
  if (item_index() >= size) return;
  const uint bin = quotient(item_index(), channels), line = quotient(bin, columns);
  regions += 5 * quotient(line, rows);
  source += modulo(item_index(), channels);
  const Side down = side_of(regions[2], regions[4], modulo(line, rows), rows.x, scale, is_aligned, samples);
  const Side across = side_of(regions[1], regions[3], modulo(bin, columns), columns.x, scale, is_aligned, samples);
  const bool exists = regions[0] >= 0 && regions[0] < maps.x && down.samples && across.samples;
  float total = takes_greatest ? -INFINITY : 0;
  for (int i = 0; exists && i < 2 * down.samples; ++i) {
    const Neighbour row = in_bin(down, i, maps.y);
    float part = 0;
    for (int j = 0; j < 2 * across.samples; ++j) {
      const float x = term(source, maps, regions[0], row, in_bin(across, j, maps.z));
      if (takes_greatest) {
        total = maximum(total, x);
      } else {
        part += x;
      }
    }
    total += part;
  }
  target[item_index()] = !exists ? 0 : takes_greatest ? total : divide(total, down.samples * across.samples);
}
