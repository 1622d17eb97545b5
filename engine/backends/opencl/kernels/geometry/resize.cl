// Resizing by the tables of engine/numerics/taps.py, alone or on the way to a network's input. Each rounds as the CPU
// does.
#include "pixels.cl"
#include "standardize.cl"

enum { PICK, LINEAR, WEIGHTED };

typedef struct {
  int index;
  float weight;
} Tap;

// Where the taps of the rows and of the columns start in a table, and how many each result has.
typedef struct {
  Plane plane;
  int method, rows, each_row, columns, each_column;
} Sampling;

// Only a program with HALVES handles F16: arm64's llvmpipe aborts at such a conversion, even in a branch not taken.
float load_real(__global const uchar* at, uint type) {
  if (type == F32) return *(__global const float*)at;
  return HALVES && type == F16 ? vload_half(0, (__global const half*)at) : load_bits(at, type, 0);
}

int share_of(__global const Tap* taps, int each) { return each == 1 ? 0 : fmin(32767, taps[1].weight * 32768 + 0.5f); }

// The unrounded result at (y, x).
INLINE float resized(__global const uchar* image, uint type, __global const Tap* taps, Sampling how, int y, int x,
                     float outside) {
  __global const Tap *rows = taps + how.rows + y * how.each_row, *columns = taps + how.columns + x * how.each_column;
  if (how.method == LINEAR) {
    __global const uchar *upper = image + place_of(how.plane, rows[0].index, 0),
                         *lower = image + place_of(how.plane, rows[how.each_row - 1].index, 0);
    const int left = columns[0].index * how.plane.step, right = columns[how.each_column - 1].index * how.plane.step;
    const int4 four = (int4)(upper[left], upper[right], lower[left], lower[right]);
    return blend_four(four, share_of(columns, how.each_column), share_of(rows, how.each_row)) * 0x1p-7f;
  }
  float total = -0.0f;
  for (int j = 0; j < how.each_column && columns[j].weight != 0; ++j) {
    const int column = columns[j].index;
    float sum = column < 0 ? outside : -0.0f;
    for (int i = 0; column >= 0 && i < how.each_row && rows[i].weight != 0; ++i) {
      const int row = rows[i].index;
      sum += (row < 0 ? outside : load_real(image + place_of(how.plane, row, column), type)) * rows[i].weight;
    }
    total += sum * columns[j].weight;
  }
  return total;
}

// An item for each element. `spacing` is the bytes from one plane to the next, in the source and in the target.
__kernel void resize(__global const uchar* restrict source, __global uchar* restrict target, uint type,
                     __global const Tap* restrict taps, Sampling how, Plane into, float outside, Divisor length,
                     Divisor channels, Divisor height, int planes, int2 spacing) {
  const int2 item = item_place(length);
  const int plane = quotient(item.y, height), y = item.y - plane * height.x, x = quotient(item.x, channels);
  if (plane >= planes) return;
  const int channel = (item.x - x * channels.x) * bytes_of(type);
  source += plane * spacing.x + channel;
  target += plane * spacing.y + channel + place_of(into, y, x);
  if (how.method == PICK) {
    const int at = place_of(how.plane, taps[how.rows + y].index, taps[how.columns + x].index);
    store_wide(target, type, 0, load_wide(source + at, type, 0));
  } else {
    const float value = resized(source, type, taps, how, y, x, outside);
    store_real(target, type, 0, type < F16 ? floor(value + 0.5f) : value);
  }
}

// An item for each pixel.
__kernel void preprocess(__global const uchar* restrict source, __global uchar* restrict target,
                         __global const Tap* restrict taps, Sampling first, Sampling second, Sampling third,
                         int sources, Area picture, Divisor width, int height, STANDARDIZING) {
  const int2 item = item_place(width);
  if (item.y >= height) return;
  const bool pictured = holds(picture, item.y, item.x);
  const int y = item.y - picture.top, x = item.x - picture.left;
  const float a = pictured ? resized(source, U8, taps, first, y, x, 0) : 0,
              b = pictured && sources > 1 ? resized(source, U8, taps, second, y, x, 0) : 0,
              c = pictured && sources > 2 ? resized(source, U8, taps, third, y, x, 0) : 0;
  standardize(target, 0, item_index(), pictured, a, b, c, type, mixes, channels, pad, rounds, steps, affine);
}
