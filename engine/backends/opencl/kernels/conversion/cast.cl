// Stored values to another type. A device may lack doubles, so floats are taken apart and put together in integers.
#include "stored.cl"

// ±digits · 2^exponent
typedef struct {
  bool negative, infinite, nan;
  ulong digits;
  int exponent;
} Number;

int fraction_bits(uint type) { return type == F16 ? 10 : type == F32 ? 23 : 52; }
int exponent_bias(uint type) { return type == F16 ? 15 : type == F32 ? 127 : 1023; }

Number decode(long bits, uint type) {
  Number x = {is_signed(type) && bits < 0, false, false, type == BOOL ? bits != 0 : bits, 0};
  if (type < F16) {
    if (x.negative) x.digits = -x.digits;
    return x;
  }
  const int width = fraction_bits(type), bias = exponent_bias(type), field = bits >> width & (2 * bias + 1);
  const ulong fraction = bits & ((1UL << width) - 1);
  x.infinite = field > 2 * bias && !fraction;
  x.nan = field > 2 * bias && fraction;
  x.digits = fraction | (ulong)(field > 0) << width;
  x.exponent = max(field, 1) - bias - width;
  return x;
}

ulong shifted_right_to_nearest_even(ulong digits, int by) {
  if (by <= 0) return digits << -by;
  if (by > 63) return 0;
  const ulong whole = digits >> by, rest = digits - (whole << by), tie = 1UL << (by - 1);
  return whole + (rest > tie || (rest == tie && whole & 1));
}

long encode_float(Number x, uint type) {
  const int width = fraction_bits(type), bias = exponent_bias(type);
  const ulong infinity = (ulong)(2 * bias + 1) << width;
  const int field = clamp(x.exponent + 63 - (int)clz(x.digits) + bias, 1, 2 * bias + 1);
  // The leading digit adds one to the exponent's field, and so may a carry from the rounding.
  ulong bits =
      ((ulong)(field - 1) << width) + shifted_right_to_nearest_even(x.digits, field - bias - width - x.exponent);
  bits = x.nan ? infinity | 1UL << (width - 1) : !x.digits ? 0 : x.infinite || field > 2 * bias ? infinity : bits;
  return bits | (ulong)x.negative << (8 * bytes_of(type) - 1);
}

long encode_integer(Number x, uint type) {
  if (x.nan) return 0;
  const bool huge = x.infinite || x.exponent > (int)clz(x.digits);
  const ulong size = huge ? ULONG_MAX : x.exponent >= 0 ? x.digits << x.exponent : x.digits >> min(-x.exponent, 63);
  if (x.negative) return saturate(size > LONG_MAX ? LONG_MIN : -(long)size, type);
  return type == U64 ? size : saturate(min(size, (ulong)LONG_MAX), type);
}

__kernel void cast(__global const uchar* source, uint from, __global uchar* target, uint to, uint wrap, uint size) {
  const uint index = item_index();
  if (index >= size) return;
  const long bits = load_bits(source, from, index);
  const Number x = decode(bits, from);
  const bool wraps = wrap && from != BOOL && from < F16;
  store_bits(target, to, index,
             to == BOOL  ? x.digits != 0
             : to >= F16 ? encode_float(x, to)
             : wraps     ? bits
                         : encode_integer(x, to));
}
