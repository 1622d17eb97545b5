// A window's way along one axis. engine/primitives/windows.py describes it.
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

// An index as (item, row, column, channel), by the sizes of the last three.
#define EXTENTS Divisor extent_y, Divisor extent_x, Divisor extent_z
#define UNRAVEL(index) unravel(index, extent_y, extent_x, extent_z)
uint4 unravel(uint index, EXTENTS) {
  const uint pixel = quotient(index, extent_z), line = quotient(pixel, extent_x), item = quotient(line, extent_y);
  return (uint4)(item, line - item * extent_y.x, pixel - line * extent_x.x, index - pixel * extent_z.x);
}
