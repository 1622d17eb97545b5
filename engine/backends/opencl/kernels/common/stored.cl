// Elements whose type is an argument. All items take the same branch, so one program serves every type.
#include "wide.cl"

enum { BOOL, U8, S8, U16, S16, U32, S32, U64, S64, F16, F32, F64 };

uint bytes_of(uint type) { return type >= F16 ? 2 << (type - F16) : type == BOOL ? 1 : 1 << (type - U8) / 2; }
bool is_signed(uint type) { return type != BOOL && (type >= F16 || type % 2 == 0); }

// An element of up to 32 bits: an integer's value, or the sign-extended bits of a float.
int load_bits(__global const void* source, uint type, uint index) {
  switch (bytes_of(type)) {
    case 1:
      return is_signed(type) ? ((__global const char*)source)[index] : ((__global const uchar*)source)[index];
    case 2:
      return is_signed(type) ? ((__global const short*)source)[index] : ((__global const ushort*)source)[index];
    default:
      return ((__global const int*)source)[index];
  }
}

void store_bits(__global void* target, uint type, uint index, int bits) {
  switch (bytes_of(type)) {
    case 1:
      ((__global uchar*)target)[index] = bits;
      break;
    case 2:
      ((__global ushort*)target)[index] = bits;
      break;
    default:
      ((__global uint*)target)[index] = bits;
  }
}

// The same for an element of any size.
Wide load_wide(__global const void* source, uint type, uint index) {
  if (bytes_of(type) == 8) return vload2(index, (__global const uint*)source);
  const int bits = load_bits(source, type, index);
  return is_signed(type) ? from_signed(bits) : from_unsigned(bits);
}

void store_wide(__global void* target, uint type, uint index, Wide bits) {
  if (bytes_of(type) == 8) {
    vstore2(bits, index, (__global uint*)target);
  } else {
    store_bits(target, type, index, bits.lo);
  }
}

// ±size, brought into the range of an integer type.
Wide saturate_size(bool negative, Wide size, uint type) {
  const Wide high = shifted_right(UINT_MAX, 64 - 8 * bytes_of(type) + is_signed(type));
  const Wide most = !negative ? high : is_signed(type) ? plus(high, from_unsigned(1)) : 0;
  return negated_if(negative, is_below(size, most) ? size : most);
}

Wide saturate_wide(Wide x, uint type) { return saturate_size(is_negative(x), absolute(x), type); }

// For an integer type of up to 32 bits.
int saturate(int x, uint type) {
  const int high = type >= U32 ? INT_MAX : (1 << (8 * bytes_of(type) - is_signed(type))) - 1;
  return clamp(x, is_signed(type) ? -high - 1 : 0, high);
}

// A value of up to 32 bits and its index as one number, which is never 0. The greater value wins, or if `reversed` the
// lesser, and then the lower index. NaN beats all, and −0 is 0.
Wide ranked(int bits, uint type, bool reversed, uint index) {
  if (type >= F16) {
    const int size = bits & (type == F16 ? 0x7FFF : INT_MAX);
    if (size > (type == F16 ? 0x7C00 : 0x7F800000)) return (Wide)(~index, UINT_MAX);
    bits = bits < 0 ? -size : size;
  }
  const uint key = is_signed(type) ? bits ^ INT_MIN : bits;
  return (Wide)(~index, reversed ? ~key : key);
}

int index_of(Wide ranked) { return ~ranked.lo; }
