// Instance normalization. The input is a stack of matrices of `rows` pixels by `width` channels, and each column of
// each is measured by itself. `columns` counts them all.
#include "moments.cl"
#include "real_values.cl"

#define MATRICES __global const SOURCE *restrict source, uint columns, uint width, uint rows

// A group takes `abreast` neighbouring columns, with `lanes` work items for each. They lie `step` apart.
typedef struct {
  uint column, lane, lanes, step;
  bool active;
} Role;

Role role_in(uint strip, uint columns, uint width, uint abreast, uint lanes) {
  // Neighbouring items read neighbouring memory: along a row, or down a matrix of one column.
  const uint step = width == 1 ? 1 : abreast;
  const uint column = strip * abreast + (width == 1 ? local_index() / lanes : local_index() % abreast);
  const bool active = column < columns && local_index() < abreast * lanes;
  return (Role){column, active ? local_index() / step % lanes : lanes, lanes, active ? step : 0, active};
}

Moments measure(MATRICES, Role role, float factor, uint part, uint parts) {
  const uint first = role.column / width * width * rows + role.column % width;
  Moments moments = 0;
#define VALUE(row) (float2)(stored_value(source, first + (row)*width) * factor, -0.0f)
  if (role.active) MEASURE(moments, VALUE, rows, role.lane, role.lanes, part, parts)
  return moments;
}

// Where there are too few columns to fill the device, each is first measured in parts.
__kernel void measure_parts(MATRICES, uint abreast, uint lanes, uint parts, __global Moments* partials) {
  __local Moments shared[MOST_GROUP];
  const Role role = role_in(group_index() / parts, columns, width, abreast, lanes);
  const uint part = group_index() % parts;
  Moments moments = measure(source, columns, width, rows, role, 1, part, parts);
  REDUCE(shared, moments, merge, role.lane, lanes, role.step);
  if (!role.lane) partials[role.column * parts + part] = moments;
}

// Finds each column's terms of y = (x − center) · scale + shift, in three tables of `length`.
__kernel void find_terms(MATRICES, uint abreast, uint lanes, uint parts, __global const Moments* partials,
                         __global const float* gamma, uint gamma_step, __global const float* beta, uint beta_step,
                         uint channels, float epsilon, __global float* terms, uint length) {
  __local Moments shared[MOST_GROUP];
  const Role role = role_in(group_index(), columns, width, abreast, lanes);
  const uint column = role.column;
  Moments moments = parts ? 0 : measure(source, columns, width, rows, role, 1, 0, 1);
  for (uint part = role.lane; role.active && part < parts; part += lanes) {
    moments = merge(moments, partials[column * parts + part]);
  }
  REDUCE(shared, moments, merge, role.lane, lanes, role.step);

  const int exponent = rescaling(moments.y, variance(moments) + epsilon);
  const float up = ldexp(1.0f, exponent), down = ldexp(1.0f, -exponent);
  if (role.lane) moments = 0;
  if (exponent) moments = measure(source, columns, width, rows, role, up, 0, 1);
  REDUCE(shared, moments, merge, role.lane, lanes, role.step);
  if (role.lane) return;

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
