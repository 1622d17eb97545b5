// A strided copy, in units of 1 to 16 bytes. `loops` has, innermost first, each loop's turns and its two strides.
#include "common.cl"

typedef struct {
  Divisor turns;
  uint4 strides;
} Loop;

void locate(__constant Loop* loops, uint rank, uint units, uint* from, uint* to) {
  uint rest[EACH];
  UNROLLED for (int k = 0; k < EACH; ++k) {
    rest[k] = min(spread_index(EACH, k), units - 1);
    from[k] = to[k] = 0;
  }
  for (uint depth = 0; depth < rank; ++depth) {
    const Loop loop = loops[depth];
    UNROLLED for (int k = 0; k < EACH; ++k) {
      const uint outer = quotient(rest[k], loop.turns), turn = rest[k] - outer * loop.turns.x;
      from[k] += turn * loop.strides.x;
      to[k] += turn * loop.strides.y;
      rest[k] = outer;
    }
  }
}

#define COPY(bytes, Unit)                                                                                            \
  __kernel void copy_##bytes(__global const Unit* restrict source, uint source_start, __global Unit* restrict target, \
                             uint target_start, __constant Loop* loops, uint rank, uint units) {                     \
    uint from[EACH], to[EACH];                                                                                       \
    Unit values[EACH];                                                                                               \
    locate(loops, rank, units, from, to);                                                                            \
    UNROLLED for (int k = 0; k < EACH; ++k) values[k] = source[source_start + from[k]];                              \
    UNROLLED for (int k = 0; k < EACH; ++k) {                                                                        \
      if (spread_index(EACH, k) < units) target[target_start + to[k]] = values[k];                                   \
    }                                                                                                                \
  }

COPY(1, uchar)
COPY(2, ushort)
COPY(4, uint)
COPY(8, uint2)
COPY(16, uint4)
