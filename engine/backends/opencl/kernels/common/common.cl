// What all kernels share. They are OpenCL C 1.2 with no extension, count in 32 bits, and take their group size from
// the driver. Every buffer is aligned and has a few vectors to spare at its end.

// A fused multiply-add would round differently from one device to the next.
#pragma OPENCL FP_CONTRACT OFF

#define JOIN_(a, b) a##b
#define JOIN(a, b) JOIN_(a, b)
#define UNROLLED _Pragma("unroll")
#define INLINE __attribute__((always_inline))

// The grid has a second axis only because some drivers allow 65,535 groups along one.
uint group_index(void) { return (uint)get_group_id(1) * (uint)get_num_groups(0) + (uint)get_group_id(0); }
uint group_size(void) { return get_local_size(0); }
uint local_index(void) { return get_local_id(0); }
uint item_index(void) { return group_index() * group_size() + local_index(); }

// The `turn`th of the `each` indices that a work item takes. Neighbouring items take neighbouring indices.
uint spread_index(uint each, uint turn) { return (group_index() * each + turn) * group_size() + local_index(); }

// A number (x) with the multiplier (y) and shift (z) that divide by it, for dividends under 2^31.
typedef uint4 Divisor;
uint quotient(uint n, Divisor by) { return (mul_hi(n, by.y) + n) >> by.z; }
uint modulo(uint n, Divisor by) { return n - quotient(n, by) * by.x; }

// x / y, correctly rounded. OpenCL's own may be 2.5 ulps off, so its result is mended in integers.
float divide(float x, float y) {
#ifndef EXACT_DIVISION
  if (isnormal(x) && isnormal(y)) {
    const uint a = as_uint(x), b = as_uint(y);
    const int below = (b & 0x7FFFFF) | 0x800000, doubled = (a & 0x7FFFFF) < (b & 0x7FFFFF);
    const uint above = ((a & 0x7FFFFF) | 0x800000) << doubled;
    int digits = (float)above / (float)below * 0x1p23f;
    int rest = (above << 23) - (uint)digits * (uint)below;  // Small, so its low 32 bits are all of it.
    for (; 2 * rest > below; rest -= below) ++digits;
    for (; 2 * rest < -below; rest += below) --digits;
    const int exponent = (int)(a >> 23 & 0xFF) - (int)(b >> 23 & 0xFF) - doubled - 23;
    return copysign(ldexp((float)digits, exponent), as_float(a ^ b));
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
