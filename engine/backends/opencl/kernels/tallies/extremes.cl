// The least and the greatest value, how often each comes, and where first. Only pieces that hold one are read twice.
// A find is a key and a count. Side 0 seeks the least value and side 1 the greatest, and on both the least key wins.
#include "stored.cl"

#define NO_KEY INT_MAX  // Of NaN.

// Integers that sort as the values do, with −0 as 0.
int2 keys_at(__global const void* source, uint type, uint index) {
  int key = load_bits(source, type, index);
  if (type == F32) {
    if ((key & INT_MAX) > 0x7F800000) return NO_KEY;
    if (key < 0) key = -(key & INT_MAX);
  }
  return (int2)(key, -key);
}

int2 better(int2 a, int2 b) { return a.x == b.x ? (int2)(a.x, a.y + b.y) : a.x < b.x ? a : b; }
int4 both_better(int4 a, int4 b) { return (int4)(better(a.lo, b.lo), better(a.hi, b.hi)); }

// A group for each piece.
__kernel void sweep_pieces(__global const void* source, uint type, uint size, uint piece, __global int4* finds) {
  __local int4 shared[MOST_GROUP];
  const uint begin = group_index() * piece;
  int4 best = (int4)(NO_KEY, 0, NO_KEY, 0);
  for (uint at = begin + local_index(); at < min(begin + piece, size); at += group_size()) {
    const int2 keys = keys_at(source, type, at);
    best = both_better(best, (int4)(keys.x, 1, keys.y, 1));
  }
  REDUCE_GROUP(shared, best, both_better);
  if (!local_index()) finds[group_index()] = best;
}

// An item for each piece. `locations` has a row of `capacity` for each axis, innermost first.
__kernel void list_extremes(__global const void* source, uint type, uint size, uint piece, __global const int2* finds,
                            int side, uint2 inner_sides, uint rank, uint capacity, __global void* value,
                            __global uint* count, __global uint* locations) {
  __local int2 shared[MOST_GROUP];
  const uint pieces = (size - 1) / piece + 1, mine = item_index();
  int2 best = (int2)(NO_KEY, 0);
  for (uint i = local_index(); i < pieces; i += group_size()) best = better(best, finds[2 * i + side]);
  REDUCE_GROUP(shared, best, better);
  if (!mine) {
    const int key = side ? -best.x : best.x;
    store_bits(value, type, 0, best.x == NO_KEY ? 0x7FC00000 : type == F32 && key < 0 ? -key | INT_MIN : key);
    *count = best.x == NO_KEY ? 0 : best.y;
  }
  if (mine >= pieces || best.x == NO_KEY || finds[2 * mine + side].x != best.x) return;

  uint listed = 0;
  for (uint i = 0; i < mine && listed < capacity; ++i) {
    if (finds[2 * i + side].x == best.x) listed += finds[2 * i + side].y;
  }
  const uint end = min(listed + finds[2 * mine + side].y, capacity);
  for (uint at = mine * piece; listed < end; ++at) {
    const int2 keys = keys_at(source, type, at);
    if ((side ? keys.y : keys.x) != best.x) continue;
    locations[listed] = at % inner_sides.y;
    locations[capacity + listed] = at / inner_sides.y % inner_sides.x;
    if (rank == 3) locations[2 * capacity + listed] = at / inner_sides.y / inner_sides.x;
    ++listed;
  }
}
