// Exact arithmetic, comparisons and choices, on stored values of any size. An item takes one element.
#include "broadcast.cl"
#include "stored.cl"

enum { AND = TAKE + 1, OR, XOR, NOT, LEFT_SHIFT, RIGHT_SHIFT, EQUAL, NOT_EQUAL, LESS, LESS_EQUAL };

// ±size. If it overflows, `size` holds the low 64 bits.
typedef struct {
  Wide size;
  int negative, overflows;
} Integer;

Integer integer_of(Wide bits, uint type) {
  const bool negative = is_signed(type) && is_negative(bits);
  return (Integer){negated_if(negative, bits), negative, false};
}

Integer integer_sum(Integer a, Integer b) {
  if (a.negative == b.negative)
    return (Integer){plus(a.size, b.size), a.negative, is_below(plus(a.size, b.size), a.size)};
  const bool turns = is_below(a.size, b.size);
  return (Integer){negated_if(turns, minus(a.size, b.size)), turns ? b.negative : a.negative, false};
}

// FLOOR_DIV and MOD go one step further than DIV and FMOD where the quotient is negative.
Integer integer_division(Integer a, Integer b, uint operation) {
  if (is_zero(b.size)) return b;
  const uint4 parts = wide_division(a.size, b.size);
  const bool steps = a.negative != b.negative && !is_zero(parts.hi) && (operation == FLOOR_DIV || operation == MOD);
  if (operation < MOD)
    return (Integer){steps ? plus(parts.lo, from_unsigned(1)) : parts.lo, a.negative != b.negative, false};
  return (Integer){steps ? minus(b.size, parts.hi) : parts.hi, steps ? b.negative : a.negative, false};
}

// The low 64 bits. A negative exponent gives a fraction, which is dropped.
Integer integer_power(Integer base, Integer exponent) {
  Wide result = from_unsigned(!exponent.negative || is_zero(base.size ^ from_unsigned(1))), square = base.size;
  for (Wide bits = exponent.size; !is_zero(bits);
       bits = shifted_right(bits, 1), square = wide_product(square, square)) {
    if (bits.lo & 1) result = wide_product(result, square);
  }
  return (Integer){result, base.negative && exponent.size.lo & 1, false};
}

Integer calculate(Integer a, Integer b, uint operation) {
  if (operation == POWER) return integer_power(a, b);
  if (operation == DIV || operation >= FLOOR_DIV) return integer_division(a, b, operation);
  Integer sum = integer_sum(a, (Integer){b.size, b.negative ^ (operation != ADD), false});
  if (operation == MIN || operation == MAX) return sum.negative == (operation == MIN) ? a : b;
  if (operation == ABS_DIFF || operation == SQUARED_DIFF) sum.negative = false;
  if (operation == SQUARED_DIFF) {
    a = b = sum;
  } else if (operation != MUL && operation != PRELU) {
    return sum;
  }
  if (operation == PRELU && !a.negative) return a;
  return (Integer){wide_product(a.size, b.size), a.negative != b.negative, product_overflows(a.size, b.size)};
}

// Both come extended to 64 bits.
Wide on_bits(Wide a, Wide b, uint type, uint operation) {
  if (operation <= XOR) return operation == AND ? a & b : operation == OR ? a | b : a ^ b;
  const Wide filler = operation == RIGHT_SHIFT && is_signed(type) && is_negative(a) ? UINT_MAX : 0;
  if (b.hi || b.lo >= 8 * bytes_of(type)) return filler;
  return operation == LEFT_SHIFT ? shifted_left(a, b.lo) : shifted_right(a ^ filler, b.lo) ^ filler;
}

#define TWO_OPERANDS                                                                            \
  __global uchar *target, __global const uchar *first, __global const uchar *second, uint type, \
      __constant Loop *loops, uint rank, uint size, uint operation

__kernel void integer_pointwise(TWO_OPERANDS, uint wrap) {
  const uint index = item_index();
  if (index >= size) return;
  const uint8 at = locate(loops, rank, index);
  const Wide a = load_wide(first, type, at.s0), b = load_wide(second, type, at.s1);
  if (operation >= AND) {
    store_wide(target, type, index, on_bits(a, b, type, operation));
    return;
  }
  const Integer y = calculate(integer_of(a, type), integer_of(b, type), operation);
  store_wide(target, type, index,
             wrap ? negated_if(y.negative, y.size) : saturate_size(y.negative, y.overflows ? UINT_MAX : y.size, type));
}

// Floats are compared by their bits, since a device may take tiny ones for 0.
__kernel void compare(TWO_OPERANDS) {
  const uint index = item_index();
  if (index >= size) return;
  const uint8 at = locate(loops, rank, index);
  Wide a = load_wide(first, type, at.s0), b = load_wide(second, type, at.s1);
  bool are_ordered = true;
  if (type == F32) {
    are_ordered = max(a.lo & INT_MAX, b.lo & INT_MAX) <= 0x7F800000;
    a = negated_if(is_negative(a), from_unsigned(a.lo & INT_MAX));
    b = negated_if(is_negative(b), from_unsigned(b.lo & INT_MAX));
  }
  const bool equal = are_ordered && is_zero(a ^ b);
  const bool less = are_ordered && (is_signed(type) ? is_less(a, b) : is_below(a, b));
  const uint set = min(a.lo, 1u) + min(b.lo, 1u);
  target[index] = operation == AND         ? set == 2
                  : operation == OR        ? set > 0
                  : operation == XOR       ? set == 1
                  : operation == EQUAL     ? equal
                  : operation == NOT_EQUAL ? !equal
                                           : less || (operation == LESS_EQUAL && equal);
}

__kernel void choose(__global uchar* target, __global const uchar* condition, __global const uchar* x,
                     __global const uchar* y, uint type, __constant Loop* loops, uint rank, uint size) {
  const uint index = item_index();
  if (index >= size) return;
  const uint8 at = locate(loops, rank, index);
  store_wide(target, type, index, condition[at.s0] ? load_wide(x, type, at.s1) : load_wide(y, type, at.s2));
}
