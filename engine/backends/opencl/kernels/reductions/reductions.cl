// Work along the middle axis of [outer, length, inner]. A line is taken by `lanes` items, a power of two.
#include "functions.cl"
#include "stored.cl"

enum { SUM, SUM_SQUARE, MEAN, MIN, MAX, ARG_MIN, ARG_MAX, PROD };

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
#define MERGE(a, b) (operation == PROD ? a * b : operation >= MIN ? maximum(a, b) : a + b)
  float total = operation == PROD ? 1 : operation >= MIN ? -INFINITY : 0;
  for (uint start = lane; start < count; start += TERMS_PER_SUM * lanes) {
    float part = 0;
    for (uint i = start; i < min(count, start + TERMS_PER_SUM * lanes); i += lanes) {
      const float x = source[first + i * inner.x];
      if (operation >= MIN) {
        total = MERGE(total, sign * x);
      } else {
        part += operation == SUM_SQUARE ? x * x : x;
      }
    }
    if (operation < MIN) total += part;
  }
  REDUCE(shared, total, MERGE, lane, lanes, step);
#undef MERGE
  if (count && !lane) target[line] = operation == MEAN ? divide(total, length) : sign * total;
}

// Ties go to the even neighbour.
Wide rounded_quotient(Wide sum, uint count) {
  const uint2 parts = long_division(absolute(sum), count);
  return negated_if(is_negative(sum), from_unsigned(parts.x + (2 * parts.y + (parts.x & 1) > count)));
}

// The operations on integers of up to 32 bits, and ARG_MIN and ARG_MAX on floats too.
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

// Of S64. A sum has 96 bits. A product is its size, which stops at 2^63, and its sign. An extreme is a key of which the
// greatest wins, and the complement of its index.
uint4 merge_wide(uint4 a, uint4 b, uint operation) {
  if (operation == SUM) {
    const Wide low = plus(from_unsigned(a.x), from_unsigned(b.x));
    return (uint4)(low.lo, plus(plus(a.yz, b.yz), from_unsigned(low.hi)), 0);
  }
  if (operation == PROD) {
    const Wide size = wide_product(a.xy, b.xy);
    return (uint4)(product_overflows(a.xy, b.xy) || is_negative(size) ? (Wide)(0, 1u << 31) : size, a.z ^ b.z, 0);
  }
  return is_below(a.xy, b.xy) || (is_zero(a.xy ^ b.xy) && a.z < b.z) ? b : a;
}

__kernel void reduce_wide(__global const Wide* source, __global uchar* target, uint operation, ALONG) {
  __local uint4 shared[MOST_GROUP];
  FIND_LINE;
  const Wide flipped = operation == MIN || operation == ARG_MIN ? (Wide)(UINT_MAX, INT_MAX) : (Wide)(0, 1u << 31);
#define MERGE(a, b) merge_wide(a, b, operation)
  uint4 total = (uint4)(operation == PROD ? 1 : 0, 0, 0, 0);
  for (uint i = lane; i < count; i += lanes) {
    const Wide x = source[first + i * inner.x];
    const uint sign = (int)x.hi >> 31;
    total = MERGE(total, operation == SUM    ? (uint4)(x, sign, 0)
                         : operation == PROD ? (uint4)(absolute(x), sign, 0)
                                             : (uint4)(x ^ flipped, ~i, 0));
  }
  REDUCE(shared, total, MERGE, lane, lanes, step);
#undef MERGE
  if (!count || lane) return;
  if (operation == SUM) {
    const bool fits = total.z == (int)total.y >> 31;
    store_wide(target, S64, line, fits ? total.xy : saturate_size(total.z >> 31, UINT_MAX, S64));
  } else if (operation == PROD) {
    store_wide(target, S64, line, saturate_size(total.z, total.xy, S64));
  } else if (operation >= ARG_MIN) {
    store_bits(target, S32, line, ~total.z);
  } else {
    store_wide(target, S64, line, total.xy ^ flipped);
  }
}

// A group's lines are rows, so `inner` is 1. Distances from the first element keep the digits that a large mean would
// take, and their own mean is then taken off. Values are brought near 1 first, since squares may overflow or vanish.
__kernel void normalize_rows(__global const float* source, __global const float* gamma, __global const float* beta,
                             __global float* target, float epsilon, uint subtracts_mean, ALONG) {
  __local float shared[MOST_GROUP];
  FIND_LINE;
  const float pivot = count && subtracts_mean ? source[first] : 0;
  float greatest = sqrt(epsilon), sum = 0, squares = 0;
  for (uint i = lane; i < count; i += lanes) greatest = fmax(greatest, fabs(source[first + i] - pivot));
  REDUCE(shared, greatest, fmax, lane, lanes, step);
  const float factor = as_float(0x7F000000 - clamp(as_int(greatest) & 0x7F800000, 0x800000, 0x7E000000));
#define DISTANCE(i) ((source[first + (i)] - pivot) * factor)
  for (uint i = lane; i < count; i += lanes) sum += DISTANCE(i);
  REDUCE(shared, sum, PLUS, lane, lanes, step);
  const float mean = subtracts_mean ? sum / length : 0;
  for (uint i = lane; i < count; i += lanes) squares += (DISTANCE(i) - mean) * (DISTANCE(i) - mean);
  REDUCE(shared, squares, PLUS, lane, lanes, step);
  const float scale = 1 / sqrt(squares / length + epsilon * factor * factor);
  for (uint i = lane; i < count; i += lanes) target[first + i] = (DISTANCE(i) - mean) * scale * gamma[i] + beta[i];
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
