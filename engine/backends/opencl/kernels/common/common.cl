// What all kernels share. They are OpenCL C 1.2 that needs no extension and no 64-bit type, and take their group size
// from the driver. Every buffer is aligned and has a few vectors to spare at its end.

// A fused multiply-add would round differently from one device to the next.
#pragma OPENCL FP_CONTRACT OFF

#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)
#define UNROLLED _Pragma("unroll")
#define PRAGMA(text) _Pragma(#text)
#define UNROLLED_BY(turns) PRAGMA(unroll turns)
#define ROLLED UNROLLED_BY(1)
#define INLINE __attribute__((always_inline))

// A sum of floats loses accuracy in step with its length. So a long one starts again from zero after this many terms,
// and those passes are then added up.
#define PASS_TERMS 256

// A long launch comes in pieces. Each has the number of its first group as the offset of the grid's second axis.
uint group_index(void) { return (uint)get_global_offset(1) + (uint)get_group_id(0); }
uint group_size(void) { return get_local_size(0); }
uint local_index(void) { return get_local_id(0); }
uint item_index(void) { return group_index() * group_size() + local_index(); }

// The `turn`th of the `each` indices that a work item takes. Neighbouring items take neighbouring indices.
uint spread_index(uint each, uint turn) { return (group_index() * each + turn) * group_size() + local_index(); }

// A number (x) with the multiplier (y) and shift (z) that divide by it, for dividends under 2^31.
typedef uint4 Divisor;
uint quotient(uint n, Divisor by) { return (mul_hi(n, by.y) + n) >> by.z; }
uint modulo(uint n, Divisor by) { return n - quotient(n, by) * by.x; }

bool is_normal(int exponent_field) { return exponent_field - 1u < 254; }

// x / y, correctly rounded. OpenCL's own may be 2.5 ulps off, so its result is mended in integers. OWN_DIVISION leaves
// that out, for a device whose own is exact or a kernel that needs no more.
float divide(float x, float y) {
#ifndef OWN_DIVISION
  const uint a = as_uint(x), b = as_uint(y);
  const int field_a = a >> 23 & 0xFF, field_b = b >> 23 & 0xFF, doubled = (a & 0x7FFFFF) < (b & 0x7FFFFF);
  const int field = field_a - field_b - doubled + 127;
  if (is_normal(field_a) & is_normal(field_b) & is_normal(field)) {
    const uint above = ((a & 0x7FFFFF) | 0x800000) << doubled, below = (b & 0x7FFFFF) | 0x800000;
    const float share = 1 / (float)below;
    // A remainder is small, so its low 32 bits are all of it. After one step the digits are at most one too low.
    uint digits = above * share * 0x1p23f;
    digits += (int)floor((int)((above << 23) - digits * below) * share);
    digits += 2 * (int)((above << 23) - digits * below) > (int)below;
    return as_float(((a ^ b) & INT_MIN) | (((uint)(field - 1) << 23) + digits));
  }
#endif
  return x / y;
}

// Leaves in each of `lanes` work items, which lie `step` apart, merge() of the `mine` of them all. `lanes` is a power
// of two, and `lane` counts them. All of a group must come here together.
#define REDUCE(shared, mine, merge, lane, lanes, step)              \
  do {                                                              \
    barrier(CLK_LOCAL_MEM_FENCE);                                   \
    shared[local_index()] = mine;                                   \
    for (uint reach = (lanes) / 2; reach; reach /= 2) {             \
      barrier(CLK_LOCAL_MEM_FENCE);                                 \
      if ((lane) < reach) {                                         \
        mine = merge(mine, shared[local_index() + reach * (step)]); \
        shared[local_index()] = mine;                               \
      }                                                             \
    }                                                               \
    barrier(CLK_LOCAL_MEM_FENCE);                                   \
    mine = shared[local_index() - (lane) * (step)];                 \
  } while (0)

#define PLUS(a, b) ((a) + (b))  // A `merge` for any type.
#define REDUCE_GROUP(shared, mine, merge) REDUCE(shared, mine, merge, local_index(), group_size(), 1)
