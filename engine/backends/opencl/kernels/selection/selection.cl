// Sorting rows, picking the best boxes, and taking entries by their index.
#include "stored.cl"

__kernel void rank_values(__global const uchar* source, uint type, __global Wide* keys, Divisor length, uint size) {
  const uint index = item_index();
  if (index < size) keys[index] = ranked(load_bits(source, type, index), type, false, modulo(index, length));
}

// Merges each pair of sorted runs, greatest first. A key finds its place by counting those of the other run that beat
// it. Only the first `k` of a run are kept up.
__kernel void merge_runs(__global const Wide* keys, __global Wide* merged, uint run, uint k, Divisor length,
                         uint size) {
  const uint index = item_index(), column = modulo(index, length), place = column & (run - 1);
  if (index >= size || place >= k) return;
  const uint row = index - column, other = (column - place) ^ run;
  uint low = 0, high = min(k, min(run, sub_sat(length.x, other)));
  while (low < high) {
    const uint middle = (low + high) / 2;
    if (is_below(keys[index], keys[row + other + middle])) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  merged[row + (column & ~(2 * run - 1)) + place + low] = keys[index];
}

__kernel void take_first(__global const uchar* source, uint type, __global const Wide* keys, __global uchar* values,
                         __global int* indices, uint length, Divisor k, uint size) {
  const uint index = item_index(), row = quotient(index, k) * length;
  if (index >= size) return;
  indices[index] = index_of(keys[row + modulo(index, k)]);
  store_bits(values, type, index, load_bits(source, type, row + indices[index]));
}

// A NaN coordinate shows in the area, so the box overlaps nothing.
float intersection_over_union(float4 a, float4 b) {
  const float2 sides = fmin(a.hi, b.hi) - fmax(a.lo, b.lo), own = a.hi - a.lo, other = b.hi - b.lo;
  const float shared = (sides.x < 0 ? 0 : sides.x) * (sides.y < 0 ? 0 : sides.y);
  return divide(shared, own.x * own.y + other.x * other.y - shared);
}

// A group for each list. `waiting` lists the boxes best first, and a box that is out becomes −1 there. Each round keeps
// the first that is left, and strikes out what it overlaps.
__kernel void suppress(__global const float4* boxes, __global const float* scores, __global const int* classes,
                       uint has_classes, __global int* waiting, uint count, __global int* indices, uint most,
                       float iou_threshold, float score_threshold, Divisor lists) {
  __local uint shared[MOST_GROUP];
  boxes += quotient(group_index(), lists) * count;
  scores += group_index() * count, waiting += group_index() * count, indices += group_index() * most;
  for (uint i = local_index(); i < most; i += group_size()) indices[i] = -1;
  int best = -1;
  for (uint found = 0, start = 0; found < most; ++found) {
    uint first = count;
    for (uint i = start + local_index(); i < count; i += group_size()) {
      const int box = waiting[i];
      if (box < 0) continue;
      const bool rivals = best >= 0 && (!has_classes || classes[box] == classes[best]);
      if (!(scores[box] >= score_threshold) ||
          (rivals && intersection_over_union(boxes[box], boxes[best]) > iou_threshold)) {
        waiting[i] = -1;
      } else {
        first = min(first, i);
      }
    }
    barrier(CLK_GLOBAL_MEM_FENCE);
    REDUCE_GROUP(shared, first, min);
    if (first == count) break;
    best = waiting[first];
    start = first + 1;
    if (!local_index()) indices[found] = best;
  }
}

// An item moves `unit` bytes, and `run` counts those.
__kernel void gather(__global const uchar* source, __global const int* indices, __global uchar* target, uint unit,
                     Divisor run, Divisor count, int length, uint filler, uint size) {
  if (item_index() >= size) return;
  const uint entry = quotient(item_index(), run), type = unit == 4 ? U32 : unit == 2 ? U16 : U8;
  const int index = indices[modulo(entry, count)], place = index < 0 ? index + length : index;
  const uint from = (quotient(entry, count) * length + place) * run.x + modulo(item_index(), run);
  store_bits(target, type, item_index(),
             place >= 0 && place < length ? load_bits(source, type, from) : filler * 0x01010101u);
}
