// Instance normalization. The input is a stack of matrices of `rows` pixels by `width` channels, and each column of
// each is measured by itself. `columns` counts them all.
#include "moments.cl"
#include "real_values.cl"

#define MATRICES __global const SOURCE *restrict source, uint columns, uint width, uint rows

// A group takes `abreast` neighbouring columns, with `lanes` work items for each.
__kernel void measure_columns(MATRICES, uint abreast, uint lanes, uint parts, __global Moments* partials) {
  __local Moments shared[MOST_GROUP];
  // Neighbouring items read neighbouring memory: along a row, or down a matrix of one column.
  const uint step = width == 1 ? 1 : abreast, lane = local_index() / step % lanes;
  const uint place = width == 1 ? local_index() / lanes : local_index() % abreast;
  const uint column = group_index() / parts * abreast + place, part = group_index() % parts;
  const bool active = column < columns && local_index() < abreast * lanes;
  const uint first = column / width * width * rows + column % width;
  Moments moments = 0;
#define VALUE(row) (float2)(stored_value(source, first + (row)*width), -0.0f)
  if (active) MEASURE(moments, VALUE, rows, lane, lanes, part, parts)
#undef VALUE
  const uint role = active ? lane : lanes;  // An idle item merges nothing.
  REDUCE(shared, moments, merge, role, lanes, active ? step : 0);
  if (active && !lane) partials[column * parts + part] = moments;
}

// Turns each column's moments into its terms of y = (x − center) · scale + shift, in three tables of `length`.
__kernel void settle_columns(MATRICES, uint lanes, uint parts, __global const Moments* partials,
                             __global const float* gamma, uint gamma_step, __global const float* beta, uint beta_step,
                             uint channels, float epsilon, __global float* terms, uint length) {
  __local Moments shared[MOST_GROUP];
  const uint column = min(item_index() / lanes, columns - 1), lane = item_index() % lanes;
  Moments moments = 0;
  for (uint part = lane; part < parts; part += lanes) moments = merge(moments, partials[column * parts + part]);
  REDUCE(shared, moments, merge, lane, lanes, 1);

  const int exponent = rescaling(moments.y, variance(moments) + epsilon);
  const float up = ldexp(1.0f, exponent), down = ldexp(1.0f, -exponent);
  if (exponent || lane) moments = 0;
  const uint first = column / width * width * rows + column % width;
#define VALUE(row) (float2)(stored_value(source, first + (row)*width) * up, -0.0f)
  if (exponent) MEASURE(moments, VALUE, rows, lane, lanes, 0, 1)
  REDUCE(shared, moments, merge, lane, lanes, 1);

  if (item_index() != column * lanes) return;
  const float scale = gamma[column % channels * gamma_step] / sqrt(variance(moments) + epsilon * up * up);
  const float2 mean = exact_sum(moments.y, moments.z);
  const float center = mean.x * down;
  terms[column] = center;
  terms[length + column] = scale * up;
  terms[2 * length + column] = beta[column % channels * beta_step] - ((mean.x - center * up) + mean.y) * scale;
}

float4 gather(__global const float* table, uint4 at) {
  return (float4)(table[at.x], table[at.y], table[at.z], table[at.w]);
}

__kernel void apply_terms(__global const SOURCE* restrict source, __global SOURCE* restrict target, uint size,
                          Divisor matrix, Divisor width, __global const float* restrict terms, uint length) {
  // From the end, which the device's cache still holds.
  const uint last = (size - 1) / 4;
  float4 x[EACH];
  UNROLLED for (int k = 0; k < EACH; ++k) x[k] = stored_vector(source, last - min(spread_index(EACH, k), last));
  UNROLLED for (int k = 0; k < EACH; ++k) {
    if (spread_index(EACH, k) > last) return;
    const uint vector = last - spread_index(EACH, k);
#define COLUMN(index) (quotient(index, matrix) * width.x + modulo(index, width))
    const uint column = COLUMN(4 * vector);
    float4 center, scale, shift;
    if (width.x == 1 && matrix.x % 4 == 0) {
      center = terms[column], scale = terms[length + column], shift = terms[2 * length + column];
    } else if (width.x % 4 == 0) {
      __global const float4* vectors = (__global const float4*)(terms + column);
      center = vectors[0], scale = vectors[length / 4], shift = vectors[length / 2];
    } else {
      const uint4 index = min(4 * vector + (uint4)(0, 1, 2, 3), (uint4)(size - 1));
      const uint4 at = (uint4)(column, COLUMN(index.y), COLUMN(index.z), COLUMN(index.w));
      center = gather(terms, at), scale = gather(terms + length, at), shift = gather(terms + 2 * length, at);
    }
    const float4 y = mad(x[k] - center, scale, shift);
#if SOURCE_FORM == HALF
    vstorea_half4_rte(y, vector, target);
#else
    ((__global float4*)target)[vector] = y;
#endif
  }
}
