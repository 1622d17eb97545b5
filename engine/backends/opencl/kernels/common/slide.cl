// A window's way along one axis. engine/primitives/axes.py describes it.
#include "common.cl"

typedef int8 Slide;
#define SIZE s0
#define OUTPUTS s1
#define TAPS s2
#define STRIDE s3
#define BEFORE s4
#define AFTER s5
#define DILATION s6

int start_of(Slide slide, int output) { return output * slide.STRIDE - slide.BEFORE; }

// An output element's number, as (item, row, column).
int3 element_of(uint index, Divisor height, Divisor width) {
  const uint line = quotient(index, width), item = quotient(line, height);
  return (int3)(item, line - item * height.x, index - line * width.x);
}

// An index as (item, row, column, channel), by the sizes of the last three.
#define EXTENTS Divisor extent_y, Divisor extent_x, Divisor extent_z
#define UNRAVEL(index) unravel(index, extent_y, extent_x, extent_z)
uint4 unravel(uint index, EXTENTS) {
  const uint pixel = quotient(index, extent_z);
  return (uint4)(as_uint3(element_of(pixel, extent_y, extent_x)), index - pixel * extent_z.x);
}
