// Elements whose type is an argument. All items take the same branch, so one program serves every type.
#include "common.cl"

enum { BOOL, U8, S8, U16, S16, U32, S32, U64, S64, F16, F32, F64 };

uint bytes_of(uint type) { return type >= F16 ? 2 << (type - F16) : type == BOOL ? 1 : 1 << (type - U8) / 2; }
bool is_signed(uint type) { return type != BOOL && (type >= F16 || type % 2 == 0); }

// An integer's value, or the sign-extended bits of a float.
long load_bits(__global const void* source, uint type, uint index) {
  switch (bytes_of(type)) {
    case 1:
      return is_signed(type) ? ((__global const char*)source)[index] : ((__global const uchar*)source)[index];
    case 2:
      return is_signed(type) ? ((__global const short*)source)[index] : ((__global const ushort*)source)[index];
    case 4:
      return is_signed(type) ? (long)((__global const int*)source)[index] : (long)((__global const uint*)source)[index];
    default:
      return ((__global const long*)source)[index];
  }
}

void store_bits(__global void* target, uint type, uint index, long bits) {
  switch (bytes_of(type)) {
    case 1:
      ((__global uchar*)target)[index] = bits;
      break;
    case 2:
      ((__global ushort*)target)[index] = bits;
      break;
    case 4:
      ((__global uint*)target)[index] = bits;
      break;
    default:
      ((__global long*)target)[index] = bits;
  }
}

// To the range of an integer type.
long saturate(long x, uint type) {
  const long high = type >= U64 ? LONG_MAX : (1L << (8 * bytes_of(type) - is_signed(type))) - 1;
  return clamp(x, is_signed(type) ? -high - 1 : 0L, high);
}

// A value of up to 32 bits, times `sign`, and its index as one number: the greater value wins, and then the lower
// index. NaN beats all, and −0 is 0.
long ranked(long bits, uint type, int sign, uint index) {
  long value = sign * bits;
  if (type >= F16) {
    const long size = bits & (type == F16 ? 0x7FFF : INT_MAX);
    value = size > (type == F16 ? 0x7C00 : 0x7F800000) ? INT_MAX : sign * (bits < 0 ? -size : size);
  }
  return value * (1L << 31) + (INT_MAX - index);
}

int index_of(long ranked) { return INT_MAX - (ranked & INT_MAX); }
