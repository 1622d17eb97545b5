// Work along the middle axis of [outer, length, inner]. A line is taken by `lanes` items, a power of two.
#include "functions.cl"
#include "stored.cl"

enum { SUM, SUM_SQUARE, MEAN, MIN, MAX, ARG_MIN, ARG_MAX };

#define ALONG uint lines, uint length, Divisor inner, uint lanes

// Neighbouring items read neighbouring memory, so a line's lanes lie `step` apart. Items past the last line get an
// empty one, since all must come to the barriers.
#define FIND_LINE                                                                                                     \
  const uint abreast = group_size() / lanes, step = inner.x == 1 ? 1 : abreast;                                       \
  const uint lane = local_index() / step & (lanes - 1);                                                               \
  const uint line = group_index() * abreast + (inner.x == 1 ? local_index() / lanes : local_index() & (abreast - 1)); \
  const uint first = line + quotient(line, inner) * (length - 1) * inner.x, count = line < lines ? length : 0

// Sums are made of short ones, which keeps their rounding small.
#define TERMS_PER_SUM 64

__kernel void reduce_floats(__global const float* source, __global float* target, uint operation, ALONG) {
  __local float shared[MOST_GROUP];
  FIND_LINE;
  const float sign = operation == MIN ? -1 : 1;
  float total = operation >= MIN ? -INFINITY : 0;
  for (uint start = lane; start < count; start += TERMS_PER_SUM * lanes) {
    float part = 0;
    for (uint i = start; i < min(count, start + TERMS_PER_SUM * lanes); i += lanes) {
      const float x = source[first + i * inner.x];
      if (operation >= MIN) {
        total = maximum(total, sign * x);
      } else {
        part += operation == SUM_SQUARE ? x * x : x;
      }
    }
    total += part;
  }
#define MERGE(a, b) (operation >= MIN ? maximum(a, b) : a + b)
  REDUCE(shared, total, MERGE, lane, lanes, step);
#undef MERGE
  if (count && !lane) target[line] = operation == MEAN ? divide(total, length) : sign * total;
}

// Ties go to the even neighbour.
Wide rounded_quotient(Wide sum, uint count) {
  const uint2 parts = long_division(absolute(sum), count);
  return negated_if(is_negative(sum), from_unsigned(parts.x + (2 * parts.y + (parts.x & 1) > count)));
}

// All operations on integers, and ARG_MIN and ARG_MAX on floats too.
__kernel void reduce_exactly(__global const uchar* source, __global uchar* target, uint operation, uint type, ALONG) {
  __local Wide shared[MOST_GROUP];
  FIND_LINE;
#define MERGE(a, b) (operation < MIN ? plus(a, b) : is_below(a, b) ? b : a)
  Wide total = 0;
  for (uint i = lane; i < count; i += lanes) {
    Wide term = load_wide(source, type, first + i * inner.x);
    if (operation >= MIN) {
      term = ranked(term.lo, type, operation == MIN || operation == ARG_MIN, i);
    } else if (operation == SUM_SQUARE) {
      const uint small = min(absolute(term).lo, 65536u);  // The square of a larger one saturates the result too.
      term = product(small, small);
    }
    total = MERGE(total, term);
  }
  REDUCE(shared, total, MERGE, lane, lanes, step);
#undef MERGE
  if (!count || lane) return;
  if (operation >= ARG_MIN) {
    store_bits(target, S32, line, index_of(total));
  } else if (operation >= MIN) {
    store_bits(target, type, line, load_bits(source, type, first + index_of(total) * inner.x));
  } else {
    store_wide(target, type, line, saturate_wide(operation == MEAN ? rounded_quotient(total, length) : total, type));
  }
}

__kernel void softmax(__global const float* source, __global float* target, float beta, ALONG) {
  __local float shared[MOST_GROUP];
  FIND_LINE;
  float greatest = -INFINITY, sum = 0;
  for (uint i = lane; i < count; i += lanes) greatest = fmax(greatest, source[first + i * inner.x]);
  REDUCE(shared, greatest, fmax, lane, lanes, step);
#define POWER_AT(i) exp_minus((source[first + (i)*inner.x] - greatest) * beta, 0)
  for (uint start = lane; start < count; start += TERMS_PER_SUM * lanes) {
    float part = 0;
    for (uint i = start; i < min(count, start + TERMS_PER_SUM * lanes); i += lanes) part += POWER_AT(i);
    sum += part;
  }
  REDUCE(shared, sum, PLUS, lane, lanes, step);
  const float share = divide(1, sum);
  for (uint i = lane; i < count; i += lanes) target[first + i * inner.x] = POWER_AT(i) * share;
}
