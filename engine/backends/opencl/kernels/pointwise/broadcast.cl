// Finds the elements of operands that broadcast.
#include "functions.cl"

enum { ADD = FUNCTIONS, SUB, MUL, DIV, MIN, MAX, POWER, ABS_DIFF, PRELU, SQUARED_DIFF, FLOOR_DIV, MOD, FMOD, TAKE };

// Innermost first. The strides are those of up to five operands, of the target, and of the place in the innermost loop.
typedef struct {
  Divisor turns;
  uint strides[8];
} Loop;

uint8 locate(__constant Loop* loops, uint rank, uint index) {
  uint8 offsets = 0;
  for (uint depth = 0; depth < rank; ++depth) {
    const uint outer = quotient(index, loops[depth].turns);
    offsets += (index - outer * loops[depth].turns.x) * vload8(0, loops[depth].strides);
    index = outer;
  }
  return offsets;
}
