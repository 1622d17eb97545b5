// Stored values to another type. A device may lack doubles, so floats are taken apart and put together in integers.
#include "stored.cl"

// ±digits · 2^exponent
typedef struct {
  bool negative, infinite, nan;
  Wide digits;
  int exponent;
} Number;

int fraction_bits(uint type) { return type == F16 ? 10 : type == F32 ? 23 : 52; }
int exponent_bias(uint type) { return type == F16 ? 15 : type == F32 ? 127 : 1023; }
Wide at_bit(uint value, int place) { return shifted_left(from_unsigned(value), place); }

Number decode(Wide bits, uint type) {
  Number x = {is_signed(type) && is_negative(bits), false, false, bits, 0};
  if (type < F16) {
    x.digits = type == BOOL ? from_unsigned(bits.lo != 0) : negated_if(x.negative, bits);
    return x;
  }
  const int width = fraction_bits(type), bias = exponent_bias(type);
  const int field = shifted_right(bits, width).lo & (2 * bias + 1);
  const Wide fraction = bits & shifted_right(UINT_MAX, 64 - width);
  x.infinite = field > 2 * bias && is_zero(fraction);
  x.nan = field > 2 * bias && !is_zero(fraction);
  x.digits = fraction | at_bit(field > 0, width);
  x.exponent = max(field, 1) - bias - width;
  return x;
}

Wide shifted_right_to_nearest_even(Wide digits, int by) {
  if (by <= 0) return shifted_left(digits, min(-by, 63));
  if (by > 63) return 0;
  const Wide whole = shifted_right(digits, by), rest = minus(digits, shifted_left(whole, by)), tie = at_bit(1, by - 1);
  return is_below(tie, plus(rest, from_unsigned(whole.lo & 1))) ? plus(whole, from_unsigned(1)) : whole;
}

Wide encode_float(Number x, uint type) {
  const int width = fraction_bits(type), bias = exponent_bias(type);
  const Wide infinity = at_bit(2 * bias + 1, width), sign = at_bit(x.negative, 8 * bytes_of(type) - 1);
  const int field = clamp(x.exponent + 63 - leading_zeros(x.digits) + bias, 1, 2 * bias + 1);
  if (x.nan) return sign | infinity | at_bit(1, width - 1);
  if (is_zero(x.digits)) return sign;
  if (x.infinite || field > 2 * bias) return sign | infinity;
  // The leading digit adds one to the exponent's field, and so may a carry from the rounding.
  const Wide digits = shifted_right_to_nearest_even(x.digits, field - bias - width - x.exponent);
  return sign | plus(at_bit(field - 1, width), digits);
}

Wide encode_integer(Number x, uint type) {
  if (x.nan) return 0;
  if (x.infinite || x.exponent > leading_zeros(x.digits)) return saturate_size(x.negative, UINT_MAX, type);
  const Wide size =
      x.exponent >= 0 ? shifted_left(x.digits, x.exponent) : shifted_right(x.digits, min(-x.exponent, 63));
  return saturate_size(x.negative, size, type);
}

__kernel void cast(__global const uchar* source, uint from, __global uchar* target, uint to, uint wrap, uint size) {
  const uint index = item_index();
  if (index >= size) return;
  Wide bits = load_wide(source, from, index);
  const Number x = decode(bits, from);
  if (to == BOOL) {
    bits = from_unsigned(!is_zero(x.digits));
  } else if (to >= F16) {
    bits = encode_float(x, to);
  } else if (!wrap || from == BOOL || from >= F16) {
    bits = encode_integer(x, to);
  }
  store_wide(target, to, index, bits);
}
