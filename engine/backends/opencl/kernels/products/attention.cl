// Attention in tiles. A group takes four queries, one in each lane, through the keys, a block at a time. In a block
// each item scores one key, and then adds all the block's values to the sums of one feature. The sums are scaled down
// whenever a query's greatest score grows.
#include "functions.cl"

// In elements.
typedef struct {
  int start, item, head, position, feature;
} Strides;

int start_of(Strides strides, int item, int head) { return strides.start + item * strides.item + head * strides.head; }

float4 of_four(__global const float* values, int4 at) {
  return (float4)(values[at.x], values[at.y], values[at.z], values[at.w]);
}

// For x ≤ 0.
float4 exp_four(float4 x) {
  return (float4)(exp_minus(x.x, 0), exp_minus(x.y, 0), exp_minus(x.z, 0), exp_minus(x.w, 0));
}

// `sizes` holds the queries, the keys, the depth and the values' depth. With more features than items, each of `parts`
// groups takes some of them.
__kernel void attend(__global const float* query, __global const float* key, __global const float* value,
                     __global float* target, __global const float* mask, Strides of_query, Strides of_key,
                     Strides of_value, Strides of_target, Strides of_mask, int4 sizes, Divisor parts, Divisor tiles,
                     Divisor heads, Divisor sharing, float scale, int reach, int has_mask, int is_safe) {
  __local float4 shared[MOST_GROUP];
  const int tile = quotient(group_index(), parts), line = quotient(tile, tiles);
  const int item = quotient(line, heads), head = modulo(line, heads), key_head = quotient(head, sharing);
  const int feature = modulo(group_index(), parts) * group_size() + local_index();
  const int4 queries = min(4 * (int)modulo(tile, tiles) + (int4)(0, 1, 2, 3), (int4)(sizes.x - 1));
  const int4 rows = start_of(of_query, item, head) + queries * of_query.position;
  const int4 mask_rows = start_of(of_mask, item, head) + queries * of_mask.position;
  key += start_of(of_key, item, key_head);
  value += start_of(of_value, item, key_head) + min(feature, sizes.w - 1) * of_value.feature;

  float4 greatest = -INFINITY, total = 0, sums = 0;
  for (int first = 0; first < min(sizes.y, queries.w + reach); first += group_size()) {
    const int own = min(first + (int)local_index(), sizes.y - 1), count = min((int)group_size(), sizes.y - first);
    float4 scores = 0;
    ROLLED for (int done = 0; done < sizes.z; done += PASS_TERMS) {
      float4 pass = 0;
      UNROLLED_BY(4) for (int i = done; i < min(done + PASS_TERMS, sizes.z); ++i) {
        pass = mad(of_four(query, rows + i), key[own * of_key.position + i * of_key.feature], pass);
      }
      scores += pass;
    }
    scores *= scale;
    if (has_mask) scores += of_four(mask, mask_rows + own * of_mask.feature);
    scores = select((float4)-INFINITY, scores, own < queries + reach);

    float4 most = fmax(greatest, scores);
    REDUCE_GROUP(shared, most, fmax);
    const float4 offset = select(most, (float4)0, most == -INFINITY), factor = exp_four(greatest - offset);
    greatest = most;
    barrier(CLK_LOCAL_MEM_FENCE);
    shared[local_index()] = exp_four(scores - offset);
    barrier(CLK_LOCAL_MEM_FENCE);

    float4 block_total = 0, block_sums = 0;
    UNROLLED_BY(4) for (int i = 0; i < count; ++i) {
      block_total += shared[i];
      block_sums = mad(shared[i], value[(first + i) * of_value.position], block_sums);
    }
    total = total * factor + block_total;
    sums = sums * factor + block_sums;
  }

  if (feature >= sizes.w) return;
  float4 y = sums / total;
  if (is_safe) y = select((float4)0, y, total > 0);
  const int4 at = start_of(of_target, item, head) + queries * of_target.position + feature;
  target[at.x] = y.x, target[at.y] = y.y, target[at.z] = y.z, target[at.w] = y.w;
}
