// Work along the middle axis of [outer, length, inner]. A line is taken by `lanes` neighbouring items, a power of two.
#include "functions.cl"
#include "stored.cl"

enum { SUM, SUM_SQUARE, MEAN, MIN, MAX, ARG_MIN, ARG_MAX };

#define ALONG uint lines, uint length, Divisor inner, uint lanes

// Items past the last line get an empty one, since all must come to the barriers.
#define FIND_LINE                                                            \
  const uint line = item_index() / lanes, lane = item_index() & (lanes - 1); \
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
  REDUCE(shared, total, MERGE, lane, lanes, 1);
#undef MERGE
  if (count && !lane) target[line] = operation == MEAN ? divide(total, length) : sign * total;
}

// Ties go to the even neighbour.
long rounded_quotient(long sum, ulong count) {
  const ulong size = abs(sum), whole = size / count;
  const long rounded = whole + (2 * (size - whole * count) + (whole & 1) > count);
  return sum < 0 ? -rounded : rounded;
}

// All operations on integers, and ARG_MIN and ARG_MAX on floats too.
__kernel void reduce_exactly(__global const uchar* source, __global uchar* target, uint operation, ALONG, uint type) {
  __local long shared[MOST_GROUP];
  FIND_LINE;
  const int sign = operation == MIN || operation == ARG_MIN ? -1 : 1;
  long total = operation >= MIN ? LONG_MIN : 0;
  for (uint i = lane; i < count; i += lanes) {
    const long x = load_bits(source, type, first + i * inner.x);
    const long small = clamp(x, -65536L, 65536L);  // The square of a larger one saturates the result too.
    total =
        operation >= MIN ? max(total, ranked(x, type, sign, i)) : total + (operation == SUM_SQUARE ? small * small : x);
  }
#define MERGE(a, b) (operation >= MIN ? max(a, b) : a + b)
  REDUCE(shared, total, MERGE, lane, lanes, 1);
#undef MERGE
  if (!count || lane) return;
  if (operation >= ARG_MIN) {
    store_bits(target, S32, line, index_of(total));
  } else {
    const long result = operation >= MIN    ? sign * (total >> 31)
                        : operation == MEAN ? rounded_quotient(total, length)
                                            : total;
    store_bits(target, type, line, saturate(result, type));
  }
}

__kernel void softmax(__global const float* source, __global float* target, float beta, ALONG) {
  __local float shared[MOST_GROUP];
  FIND_LINE;
  float greatest = -INFINITY, sum = 0;
  for (uint i = lane; i < count; i += lanes) greatest = fmax(greatest, source[first + i * inner.x]);
  REDUCE(shared, greatest, fmax, lane, lanes, 1);
#define POWER_AT(i) exp_minus((source[first + (i)*inner.x] - greatest) * beta, 0)
  for (uint start = lane; start < count; start += TERMS_PER_SUM * lanes) {
    float part = 0;
    for (uint i = start; i < min(count, start + TERMS_PER_SUM * lanes); i += lanes) part += POWER_AT(i);
    sum += part;
  }
  REDUCE(shared, sum, PLUS, lane, lanes, 1);
  const float share = divide(1, sum);
  for (uint i = lane; i < count; i += lanes) target[first + i * inner.x] = POWER_AT(i) * share;
}
