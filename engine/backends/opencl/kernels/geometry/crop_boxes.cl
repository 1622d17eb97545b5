// Boxes of a frame to a batch of a network's inputs. An item takes one pixel, and works out its own taps.
#include "standardize.cl"

enum { STRETCH, LETTERBOX, CROP };
enum { NEAREST, LINEAR, CUBIC, AREA };

// As `Plane` of engine/numerics/images.py.
typedef struct {
  int offset, height, width, channels, step, stride;
} Channel;

// `size` pixels from `start` are resized to `resized`, and put `shift` into the target.
typedef struct {
  int start, size, resized, shift;
} Axis;

// The pixels from `first` to `last` count. The position lies `fraction` past `base`.
typedef struct {
  int first, last, base;
  float fraction, width;
} Reach;

Axis axis_between(float low, float high, int limit) {
  const int start = min((int)rint(fmin(fmax(low, 0.0f), (float)limit)), limit - 1);
  return (Axis){start, max((int)rint(fmin(fmax(high, 0.0f), (float)limit)) - start, 1), 0, 0};
}

// `factor` is a fraction.
Axis placed(Axis axis, int2 factor, int extent) {
  axis.resized = max((2 * axis.size * factor.x + factor.y) / (2 * factor.y), 1);
  axis.shift = (extent - axis.resized) >> 1;
  return axis;
}

Reach reach_of(Axis axis, int output, int policy, int antialias) {
  // Counted from the middle, so that no product passes 31 bits.
  const int product = (2 * output + 1 - axis.resized) * axis.size;
  const int whole = (product - (product < 0 ? axis.resized - 1 : 0)) / axis.resized, twice = axis.size - 1 + whole;
  if (policy == NEAREST) return (Reach){(twice + 1) >> 1, (twice + 1) >> 1, (twice + 1) >> 1, 0, 1};
  const float fraction = ((twice & 1) + divide(product - whole * axis.resized, axis.resized)) / 2;
  const float ratio = divide(axis.size, axis.resized), width = policy == AREA ? ratio
                                                               : antialias    ? max(ratio, 1.0f)
                                                                              : 1;
  const int taps = ceil(policy == AREA ? (width + 1) / 2 : policy == CUBIC ? 2 * width : width), base = twice >> 1;
  Reach reach = {base + 1 - taps, base + taps, base, fraction, width};
  if (antialias || policy == AREA) reach.first = max(reach.first, 0), reach.last = min(reach.last, axis.size - 1);
  return reach;
}

float weight_of(Reach reach, int pixel, int policy, int antialias) {
  const float distance = fabs(pixel - reach.base - reach.fraction), d = distance / reach.width;
  if (policy == AREA) return clamp((reach.width + 1) / 2 - distance, 0.0f, min(reach.width, 1.0f));
  if (policy != CUBIC) return max(1 - d, 0.0f);
  const float a = antialias ? -0.5f : -0.75f;
  return d < 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : d < 2 ? a * (d - 1) * (d - 2) * (d - 2) : 0;
}

// Chroma is read as if it had been enlarged first.
float pixel_of(__global const uchar* source, Channel own, int2 frame, int y, int x) {
  return source[own.offset + (y >> (own.height < frame.x)) * own.stride + (x >> (own.width < frame.y)) * own.step];
}

// `frame` is a height and a width.
__kernel void crop_boxes(__global const uchar* source, __global const float* boxes, __global uchar* target,
                         __global float* transforms, __global const Channel* planes, int sources, int2 frame, int fit,
                         int policy, int antialias, Divisor width, Divisor height, int count, STANDARDIZING) {
  const uint row = quotient(item_index(), width), item = quotient(row, height);
  if (item >= count) return;
  const int x = modulo(item_index(), width), y = modulo(row, height), columns = width.x, rows = height.x;
  boxes += 4 * item, transforms += 6 * item;
  Axis down = axis_between(boxes[1], boxes[3], frame.x), across = axis_between(boxes[0], boxes[2], frame.y);
  const int2 by_rows = (int2)(rows, down.size), by_columns = (int2)(columns, across.size);
  const bool follows_rows = (rows * across.size < columns * down.size) == (fit == LETTERBOX);
  down = placed(down, fit == STRETCH || follows_rows ? by_rows : by_columns, rows);
  across = placed(across, fit == STRETCH || !follows_rows ? by_columns : by_rows, columns);
  if (!x && !y) {
    const float x_scale = divide(across.size, across.resized), y_scale = divide(down.size, down.resized);
    vstore3((float3)(x_scale, 0, across.start - across.shift * x_scale), 0, transforms);
    vstore3((float3)(0, y_scale, down.start - down.shift * y_scale), 1, transforms);
  }

  const bool pictured = (uint)(y - down.shift) < down.resized && (uint)(x - across.shift) < across.resized;
  float4 sums = 0;  // Of three channels, and of the weights.
  if (pictured) {
    const Reach vertical = reach_of(down, y - down.shift, policy, antialias);
    const Reach horizontal = reach_of(across, x - across.shift, policy, antialias);
    ROLLED for (int i = vertical.first; i <= vertical.last; ++i) {
      const int top = down.start + clamp(i, 0, down.size - 1);
      float4 line = 0;
      ROLLED for (int j = horizontal.first; j <= horizontal.last; ++j) {
        const int left = across.start + clamp(j, 0, across.size - 1);
        const float4 pixel = (float4)(pixel_of(source, planes[0], frame, top, left),
                                      pixel_of(source, planes[min(1, sources - 1)], frame, top, left),
                                      pixel_of(source, planes[sources - 1], frame, top, left), 1);
        line += pixel * weight_of(horizontal, j, policy, antialias);
      }
      sums += line * weight_of(vertical, i, policy, antialias);
    }
    sums /= sums.w;
  }
  standardize(target, item * rows * columns * channels, y * columns + x, pictured, sums.x, sums.y, sums.z, type, mixes,
              channels, pad, rounds, steps, affine);
}
