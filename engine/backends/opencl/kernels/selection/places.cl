// From coordinates to places, from places to updates, and from flags to coordinates.
#include "functions.cl"
#include "stored.cl"

// An item for each tuple. `table` holds the size and the stride of each of its `width` coordinates, and then the count
// and the step of each of `rank` axes, innermost first.
__kernel void find_places(__global const int* coordinates, __global int* places, __global const uint2* table,
                          uint width, uint rank, uint size) {
  if (item_index() >= size) return;
  uint place = 0, is_inside = true;
  for (uint axis = 0; axis < width; ++axis) {
    const int given = coordinates[item_index() * width + axis];
    const uint at = given + (given < 0 ? table[axis].x : 0);
    if (at >= table[axis].x) is_inside = false;
    place += at * table[axis].y;
  }
  for (uint axis = width, rest = item_index(); axis < width + rank; rest /= table[axis++].x) {
    place += rest % table[axis].x * table[axis].y;
  }
  places[item_index()] = is_inside ? place : INT_MIN;
}

enum { UPDATE, ADD, SUB, MUL, MIN, MAX };

Wide updated(Wide old, Wide x, uint type, uint function) {
  if (type == F32) {
    const float a = as_float(old.lo), b = as_float(x.lo);
    const float extreme = function == MIN ? minimum(a, b) : maximum(a, b);
    return from_unsigned(as_uint(function == ADD   ? a + b
                                 : function == SUB ? a - b
                                 : function == MUL ? a * b
                                                   : extreme));
  }
  if (function >= MIN) return is_less(old, x) == (function == MIN) ? old : x;
  return function == ADD ? plus(old, x) : function == SUB ? minus(old, x) : wide_product(old, x);
}

// An item for each element of the updates. `places` is sorted, and `order` says whose each is, the earlier first among
// equals. One item of those that share a place does the work of all, so no two write one element.
__kernel void scatter(__global const int* places, __global const int* order, __global const uchar* updates,
                      __global uchar* target, uint type, uint function, Divisor run, uint count) {
  uint entry = quotient(item_index(), run);
  if (entry >= count || places[entry] < 0) return;
  const int place = places[entry];
  const uint column = modulo(item_index(), run), to = place * run.x + column;
  if (function == UPDATE) {
    const bool is_last = entry + 1 == count || places[entry + 1] != place;
    if (is_last) store_wide(target, type, to, load_wide(updates, type, order[entry] * run.x + column));
  } else if (!entry || places[entry - 1] != place) {
    Wide value = load_wide(target, type, to);
    for (; entry < count && places[entry] == place; ++entry) {
      value = updated(value, load_wide(updates, type, order[entry] * run.x + column), type, function);
    }
    store_wide(target, type, to, value);
  }
}

// In these two, an item takes a piece of `each` flags.
__kernel void count_flags(__global const uchar* flags, __global Wide* counts, uint each, uint size) {
  const uint first = item_index() * each;
  if (first >= size) return;
  uint count = 0;
  for (uint at = first; at < min(size, first + each); ++at) count += min((uint)flags[at], 1u);
  counts[item_index()] = from_unsigned(count);
}

// `ends` holds the running sums of those counts. The flags that are not set fill the rows after the last with −1.
__kernel void list_flags(__global const uchar* flags, __global const Wide* ends, __global int* coordinates,
                         __global const uint* shape, uint rank, uint each, uint size) {
  const uint first = item_index() * each;
  if (first >= size) return;
  // llvmpipe makes a load whatever its condition, so the first item's must be within the buffer too.
  const uint before = ends[max((uint)item_index(), 1u) - 1].lo;
  uint listed = first ? before : 0, spare = ends[(size - 1) / each].lo + first - listed;
  for (uint at = first; at < min(size, first + each); ++at) {
    const uint row = flags[at] ? listed++ : spare++;
    for (uint done = 0, rest = at; done < rank; ++done) {
      const uint axis = max(rank - done, 1u) - 1;
      coordinates[row * rank + axis] = flags[at] ? rest % shape[axis] : -1;
      rest /= shape[axis];
    }
  }
}
