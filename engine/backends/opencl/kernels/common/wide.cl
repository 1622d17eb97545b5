// 64-bit integers as two words, the low one first. A Raspberry Pi's GPU has no others, and its compiler aborts on them.
#include "common.cl"

typedef uint2 Wide;

Wide from_unsigned(uint x) { return (Wide)(x, 0); }
Wide from_signed(int x) { return (Wide)(x, x >> 31); }

bool is_zero(Wide x) { return !(x.lo | x.hi); }
bool is_negative(Wide x) { return x.hi >> 31; }
bool is_below(Wide a, Wide b) { return a.hi < b.hi || (a.hi == b.hi && a.lo < b.lo); }  // Taken as unsigned.
bool is_less(Wide a, Wide b) { return (int)a.hi < (int)b.hi || (a.hi == b.hi && a.lo < b.lo); }

// The carry comes from the top bits, since Oclgrind misreads the comparison that would tell it.
Wide plus(Wide a, Wide b) {
  const uint low = a.lo + b.lo, carry = ((a.lo & b.lo) | ((a.lo | b.lo) & ~low)) >> 31;
  return (Wide)(low, a.hi + b.hi + carry);
}

Wide minus(Wide a, Wide b) { return (Wide)(a.lo - b.lo, a.hi - b.hi - (a.lo < b.lo)); }
Wide negated_if(bool wanted, Wide x) { return wanted ? minus(0, x) : x; }
Wide absolute(Wide x) { return negated_if(is_negative(x), x); }

Wide product(uint a, uint b) { return (Wide)(a * b, mul_hi(a, b)); }
Wide times(Wide a, uint b) { return product(a.lo, b) + (Wide)(0, a.hi * b); }

// The low 64 bits, and whether there are any more.
Wide wide_product(Wide a, Wide b) { return times(a, b.lo) + (Wide)(0, a.lo * b.hi); }
bool product_overflows(Wide a, Wide b) {
  const Wide cross = a.hi ? product(a.hi, b.lo) : product(a.lo, b.hi);
  return (a.hi && b.hi) || cross.hi || cross.lo > ~mul_hi(a.lo, b.lo);
}

// By 0 to 63 places.
Wide shifted_left(Wide x, int by) {
  return by >= 32 ? (Wide)(0, x.lo << (by - 32)) : (Wide)(x.lo << by, x.hi << by | x.lo >> 1 >> (31 - by));
}

Wide shifted_right(Wide x, int by) {
  return by >= 32 ? (Wide)(x.hi >> (by - 32), 0) : (Wide)(x.lo >> by | x.hi << 1 << (31 - by), x.hi >> by);
}

int leading_zeros(Wide x) { return x.hi ? clz(x.hi) : 32 + clz(x.lo); }

// The quotient (x), which must fit in a word, and the remainder (y). `by` is under 2^31.
uint2 long_division(Wide n, uint by) {
  ROLLED for (int i = 0; i < 32; ++i) {
    n = shifted_left(n, 1);
    if (n.hi >= by) n = (Wide)(n.lo | 1, n.hi - by);
  }
  return n;
}

// The quotient (lo) and the remainder (hi) of any two.
uint4 wide_division(Wide n, Wide by) {
  if (!n.hi && !by.hi) return (uint4)(n.lo / by.lo, 0, n.lo % by.lo, 0);
  Wide rest = 0;
  ROLLED for (int i = 0; i < 64; ++i) {
    const bool carries = is_negative(rest);
    rest = shifted_left(rest, 1) | from_unsigned(n.hi >> 31);
    n = shifted_left(n, 1);
    if (carries || !is_below(rest, by)) rest = minus(rest, by), n.lo |= 1;
  }
  return (uint4)(n, rest);
}

float to_float(Wide x) {
  const Wide size = absolute(x);
  return (is_negative(x) ? -1 : 1) * (size.hi * 0x1p32f + size.lo);
}
