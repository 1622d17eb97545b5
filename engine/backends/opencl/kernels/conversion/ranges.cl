// The least and greatest finite value of each batch item: first of `parts` of it, and then of those.
#include "real_values.cl"

#define NO_RANGE ((float2)(INFINITY, -INFINITY))

float2 cover(float2 a, float2 b) { return (float2)(fmin(a.x, b.x), fmax(a.y, b.y)); }

__kernel void find_ranges(__global const SOURCE* source, PARAMETERS(source), uint size, uint parts,
                          __global float2* partials) {
  __local float2 shared[MOST_GROUP];
  const uint item = group_index() / parts, part = group_index() % parts;
  float2 range = NO_RANGE;
  for (uint at = part * group_size() + local_index(); at < size; at += parts * group_size()) {
    const float value = real_value(source, item * size + at, PASS(source));
    if (isfinite(value)) range = cover(range, value);
  }
  REDUCE_GROUP(shared, range, cover);
  if (!local_index()) partials[group_index()] = range;
}

__kernel void merge_ranges(__global const float2* partials, uint parts, __global float2* ranges) {
  __local float2 shared[MOST_GROUP];
  const uint item = group_index();
  float2 range = NO_RANGE;
  for (uint part = local_index(); part < parts; part += group_size()) {
    range = cover(range, partials[item * parts + part]);
  }
  REDUCE_GROUP(shared, range, cover);
  if (!local_index()) ranges[item] = select(range, (float2)0, isinf(range) | (range == 0));
}
