// A strided copy, in units of 1 to 16 bytes.
//
// Finding a place in a nest of loops costs more than the copy. So one loop is cut into EACH parts, and a work item
// finds its place once and copies the unit at that place in every part.
#include "common.cl"

// Innermost first. The strides are the source's, the target's, and 1 for the loop that is cut.
typedef struct {
  Divisor turns;
  uint4 strides;
} Loop;

uint4 locate(__constant Loop* loops, uint rank, uint index) {
  uint4 place = 0;
  for (uint depth = 0; depth < rank; ++depth) {
    const uint outer = quotient(index, loops[depth].turns);
    place += (index - outer * loops[depth].turns.x) * loops[depth].strides;
    index = outer;
  }
  return place;
}

#define COPY(bytes, Unit)                                                                                       \
  __kernel void copy_##bytes(__global const Unit* restrict source, __global Unit* restrict target, uint4 start, \
                             __constant Loop* loops, uint rank, uint items, uint4 part, uint cut_turns) {       \
    if (item_index() >= items) return;                                                                          \
    const uint4 place = start + locate(loops, rank, item_index());                                              \
    Unit values[EACH];                                                                                          \
    UNROLLED for (uint k = 0; k < EACH; ++k) {                                                                  \
      if (place.z + k * part.z < cut_turns) values[k] = source[place.x + k * part.x];                           \
    }                                                                                                           \
    UNROLLED for (uint k = 0; k < EACH; ++k) {                                                                  \
      if (place.z + k * part.z < cut_turns) target[place.y + k * part.y] = values[k];                           \
    }                                                                                                           \
  }

COPY(1, uchar)
COPY(2, ushort)
COPY(4, uint)
COPY(8, uint2)
COPY(16, uint4)
