// Convolution with a tile in registers: PIXELS neighbours in a row by four output channels for each work item.
//
// The channels of a group are whole, aligned steps, so the inner loop is nothing but 128-bit loads and multiplications.
// A pixel outside the source is read from `outside`, which holds real zeros.
// Bytes are multiplied as they are stored, and their offsets come off the sums.
// With SPLIT, `lanes` work items share each tile's sums, which fills a large GPU with a small layer.
#include "multipliers.cl"

#define PASS_STEPS (PASS_TERMS / STEP)
#define BYTES_ON(Type, pointer, bytes) ((__global const Type*)((__global const char*)(pointer) + (bytes)))

// `steps` are those of one tap, and `quads` counts the fours of a group's output channels. `pitch` is the bytes of a
// row of vectors of weights.
__kernel void convolve(WINDOWS, WEIGHTS, RESULTS, __global const SOURCE* restrict outside,
                       __global const int4* restrict weight_sums, TOTALS, int depth, uint count, uint output_channels,
                       uint lanes, uint pitch, Divisor abreast, Divisor steps, Divisor taps_across,
                       Divisor tiles_across, Divisor all_quads, Divisor quads) {
#if SPLIT
  __local Sum4 shared[PIXELS][MOST_GROUP];
  const uint lane = quotient(local_index(), abreast), own = local_index() - lane * abreast.x;
  const uint index = group_index() * abreast.x + own;
  const uint all_steps = rows.TAPS * columns.TAPS * steps.x, each = (all_steps + lanes - 1) / lanes;
  const uint begin = lane * each, end = index < count ? clamp(all_steps, begin, begin + each) : begin;
#else
  const uint index = item_index(), begin = 0, end = rows.TAPS * columns.TAPS * steps.x;
  if (index >= count) return;
#endif
  const uint4 tile = unravel(min(index, count - 1), height, tiles_across, all_quads);
  const int3 first = (int3)(tile.x, tile.y, PIXELS * tile.z);
  const uint quad = tile.w, group = quotient(quad, quads);
#define IN_GROUP (4 * (quad - group * quads.x))
  const float4 offsets = INTEGERS ? 0 : four_offsets(weight_offsets, group * output_channels + IN_GROUP);
  uint vector = first.x * weights_per_item * WEIGHT_BYTES + 4 * begin * pitch + quad * VECTOR_BYTES;

  Partial partial[PIXELS];
  int source_sums[PIXELS];
  UNROLLED for (int p = 0; p < PIXELS; ++p) partial[p] = 0, source_sums[p] = 0;

  for (uint step = begin; step < end;) {
    const uint tap = quotient(step, steps), done = step - tap * steps.x, i = quotient(tap, taps_across);
    uint length = min(end - step, steps.x - done);
    if (!INTEGERS) length = min(length, PASS_STEPS - (step - begin) % PASS_STEPS);
    const uint y = start_of(rows, first.y) + i * rows.DILATION;
    const uint left = start_of(columns, first.z) + (tap - i * taps_across.x) * columns.DILATION;
    __global const SOURCE* pixels[PIXELS];
    UNROLLED for (uint p = 0; p < PIXELS; ++p) {
      const uint x = left + p * columns.STRIDE;
      pixels[p] = is_inside(y, x, rows, columns)
                      ? source + (uint)place_of(from, (int3)(first.x, y, x), group * channels.x)
                      : outside;
    }
    step += length;

    // Offsets count bytes, since scaling an index takes a Mali several slow instructions for each load.
    const uint stop = (done + length) * STEP_BYTES;
    UNROLLED_BY(UNROLL) for (uint at = done * STEP_BYTES; at < stop; at += STEP_BYTES) {
      uint4 words[PIXELS];
      UNROLLED for (int p = 0; p < PIXELS; ++p) words[p] = load_words(BYTES_ON(SOURCE, pixels[p], at));
      // One vector of weights at a time, since a GPU with no dot product needs a register for each of its bytes.
      UNROLLED for (int j = 0; j < 4; ++j, vector += pitch) {
        const uint4 by = load_weights(BYTES_ON(WEIGHT, weights, vector), offsets);
        UNROLLED for (int p = 0; p < PIXELS; ++p) {
          partial[p] = multiply_add(words[p].x, by, partial[p]);
#if INTEGERS && WEIGHT_OFFSETS
          source_sums[p] += dot_bytes(words[p].x, 0x01010101);
#endif
          words[p] = words[p].yzwx;
        }
      }
    }
    if (!INTEGERS && step < end && (step - begin) % PASS_STEPS == 0) {
      UNROLLED for (int p = 0; p < PIXELS; ++p) {
        end_pass(totals + spread_index(PIXELS, p), convert_float4(partial[p]), step - begin == PASS_STEPS);
        partial[p] = 0;
      }
    }
  }

  const uint output = group * output_channels + IN_GROUP;
  Sum4 sums[PIXELS];
#if INTEGERS
  // Σ (x − a)(w − b) = Σ xw − b·Σ x − a·(Σ w − depth·b)
  const int4 b = WEIGHT_OFFSETS ? vload4(0, weight_offsets + output) : 0;
  int4 fixed = 0;
  if (source_offset && !begin)
    fixed = source_offset * (weight_sums[(weights_per_item ? first.x * all_quads.x : 0) + quad] - depth * b);
  UNROLLED for (int p = 0; p < PIXELS; ++p) sums[p] = partial[p] - b * source_sums[p] - fixed;
#else
  UNROLLED for (int p = 0; p < PIXELS; ++p) sums[p] = convert_float4(partial[p]);
  if (end - begin > PASS_STEPS) {
    UNROLLED for (int p = 0; p < PIXELS; ++p) sums[p] += totals[spread_index(PIXELS, p)];
  }
#endif

#if SPLIT
  UNROLLED for (int p = 0; p < PIXELS; ++p) shared[p][local_index()] = sums[p];
  barrier(CLK_LOCAL_MEM_FENCE);
  for (int p = lane; index < count && p < min(PIXELS, columns.OUTPUTS - first.z); p += lanes) {
    Sum4 total = 0;
    for (uint other = own; other < group_size(); other += abreast.x) total += shared[p][other];
    finish(total, output_channels - IN_GROUP, CHANNELS, first + (int3)(0, 0, p), output, GIVEN_RESULTS);
  }
#else
  FINISH_TILE(sums, output_channels - IN_GROUP, first, output)
#endif
}
