// Where the elements of a map lie, and the windows over it.
#include "slide.cl"

// As in engine/primitives/products.py.
typedef int8 Strides;
#define START s0
#define ITEM s1
#define ROW s2
#define COLUMN s3
#define CHANNEL s4

// An element is (item, row, column).
int place_of(Strides strides, int3 element, int channel) {
  return strides.START + element.x * strides.ITEM + element.y * strides.ROW + element.z * strides.COLUMN +
         channel * strides.CHANNEL;
}

bool is_inside(int y, int x, Slide rows, Slide columns) { return (uint)y < rows.SIZE && (uint)x < columns.SIZE; }

// The source, and the windows over it. `channels` are those of one group.
#define WINDOWS                                                                                                       \
  __global const SOURCE *restrict source, int source_offset, Strides from, Slide rows, Slide columns, Divisor height, \
      Divisor width, Divisor channels
