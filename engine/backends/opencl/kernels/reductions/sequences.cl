// Running sums and Fourier transforms, whose results are as long as their lines.
#include "stored.cl"

// An item for each line of [outer, length, inner], of F32 or S64.
__kernel void accumulate(__global const uchar* source, __global uchar* target, uint type, uint exclusive, uint reverse,
                         uint lines, uint length, Divisor inner) {
  const uint line = item_index(), first = line + quotient(line, inner) * (length - 1) * inner.x;
  if (line >= lines) return;
  Wide sum = 0;
  for (uint done = 0; done < length; ++done) {
    const uint at = first + (reverse ? length - 1 - done : done) * inner.x;
    const Wide before = sum, x = load_wide(source, type, at);
    sum = type == F32 ? from_unsigned(as_uint(as_float(sum.lo) + as_float(x.lo))) : plus(sum, x);
    store_wide(target, type, at, exclusive ? before : sum);
  }
}

// An item for each complex result of the pass that engine/primitives/reductions.py describes. `run` is done × lines.
__kernel void butterflies(__global const float* source, __global const float2* roots, __global float* target,
                          uint length, Divisor radix, uint done, Divisor run, uint plane) {
  const uint index = item_index(), row = quotient(index, run), j = quotient(row, radix), k = row - j * radix.x;
  if (index >= plane) return;
  const uint apart = quotient(plane, radix), root_step = k * quotient(length, radix);
  float2 sum = 0;
  for (uint term = j * run.x + modulo(index, run), root = k * done * j; term < plane; term += apart) {
    const float2 by = roots[root];
    sum += source[term] * by + source[plane + term] * (float2)(-by.y, by.x);
    root += root_step;
    root -= root < length ? 0 : length;
  }
  target[index] = sum.x;
  target[plane + index] = sum.y;
}
