// Convolution as a matrix product whose rows are windows, for groups of 256 work items. A group keeps a tile of
// 64·HIGH windows by 64·WIDE output channels in registers, and passes their elements and weights through local memory.
#include "products.cl"

#define DEEP 16
#define ACCUMULATORS (4 * HIGH * WIDE)
#define ACCUMULATOR(i) accumulators[(i) / WIDE][(i) % WIDE]
// The place that `spread_index` gives, but as a constant offset from one pointer, which is faster on NVIDIA's GPUs.
#define TOTAL(i) (totals + group_index() * ACCUMULATORS * 256 + local_index())[256 * (i)]
#define ELEMENT_QUADS (16 * HIGH + 1)  // The odd one spreads a column's stores over the banks.

// How the source lets four neighbouring terms be read.
enum { APART, OF_ONE_ELEMENT, AS_A_VECTOR };

// A term's number as (rows down, columns across, channel) from its window's start.
int3 term_of(uint index, Slide rows, Slide columns, Divisor taps_across, Divisor channels) {
  const uint tap = quotient(index, channels), row = quotient(tap, taps_across);
  return (int3)(row * rows.DILATION, (tap - row * taps_across.x) * columns.DILATION, index - tap * channels.x);
}

// Out of line, or the kernel would hold a copy of every activation for each of its sums.
__attribute__((noinline)) void finish_apart(float4 sums, int count, int3 element, uint output, RESULTS) {
  finish(sums, count, CHANNELS, element, output, GIVEN_RESULTS);
}

// A set is `elements` windows that share their weights, which are floats.
__kernel void convolve_tiled(WINDOWS, WEIGHTS, RESULTS, TOTALS, uint elements, uint output_channels, uint quads,
                             uint depth, uint reading, Divisor taps_across, Divisor tiles_across, Divisor tiles_down,
                             Divisor groups) {
  __local float4 shared_elements[2][DEEP][ELEMENT_QUADS], shared_weights[2][DEEP][16 * WIDE];
  const uint4 tile = unravel(group_index(), groups, tiles_down, tiles_across);
  const uint set = tile.x, group = tile.y;
  const uint top = tile.z * 64 * HIGH, left = tile.w * 16 * WIDE, pitch = groups.x * quads;
  const uint across = local_index() % 16, down = local_index() / 16;

  // Each work item fetches four terms of HIGH windows, and WIDE fours of weights.
  const uint own_window = local_index() / 4, own_terms = local_index() % 4 * 4;
  int3 windows[HIGH];
  UNROLLED for (int h = 0; h < HIGH; ++h) {
    const int3 element = element_of(set * elements + min(top + 64 * h + own_window, elements - 1), height, width);
    windows[h] = (int3)(start_of(rows, element.y), start_of(columns, element.z),
                        place_of(from, (int3)(element.x, 0, 0), group * channels.x));
  }
  weights += set * weights_per_item + 4 * group * quads;

  float4 accumulators[4 * HIGH][WIDE], next_elements[HIGH], next_weights[WIDE];
  UNROLLED for (int i = 0; i < ACCUMULATORS; ++i) ACCUMULATOR(i) = 0;

  // Each turn fetches one step's terms while it multiplies those of the step before.
  for (uint step = 0, side = 0; step < depth + DEEP; step += DEEP, side ^= 1) {
    const uint first = step + own_terms;
    if (reading == APART) {
      UNROLLED for (int i = 0; i < 4; ++i) {
        const int3 term = term_of(first + i, rows, columns, taps_across, channels);
        UNROLLED for (int h = 0; h < HIGH; ++h) {
          const int y = windows[h].x + term.x, x = windows[h].y + term.y;
          const bool is_there = first + i < depth && is_inside(y, x, rows, columns);
          const float element =
              is_there ? ELEMENT(windows[h].z + y * from.ROW + x * from.COLUMN + term.z * from.CHANNEL) : 0;
          next_elements[h] = (float4)(next_elements[h].yzw, element);
        }
      }
    } else {
      const int3 term = term_of(first, rows, columns, taps_across, channels);
      UNROLLED for (int h = 0; h < HIGH; ++h) {
        const int y = windows[h].x + term.x, x = windows[h].y + term.y, c = from.CHANNEL;
        next_elements[h] = 0;
        if (first < depth && is_inside(y, x, rows, columns)) {
          const int at = windows[h].z + y * from.ROW + x * from.COLUMN + term.z * c;
          next_elements[h] = reading == AS_A_VECTOR
                                 ? FOUR_ELEMENTS(source + at)
                                 : (float4)(ELEMENT(at), ELEMENT(at + c), ELEMENT(at + 2 * c), ELEMENT(at + 3 * c));
        }
      }
    }
    UNROLLED for (int w = 0; w < WIDE; ++w) {
      const uint quad = left + 16 * w + across;
      next_weights[w] =
          step + down < depth && quad < quads ? four_weights(weights, (step + down) * pitch + quad, 0) : (float4)0;
    }

    if (step) {
      UNROLLED for (int k = 0; k < DEEP; ++k) {
        UNROLLED for (int h = 0; h < HIGH; ++h) {
          const float4 four = shared_elements[side ^ 1][k][16 * h + down];
          UNROLLED for (int w = 0; w < WIDE; ++w) {
            const float4 by = shared_weights[side ^ 1][k][16 * w + across];
            accumulators[4 * h + 0][w] = mad((float4)four.x, by, accumulators[4 * h + 0][w]);
            accumulators[4 * h + 1][w] = mad((float4)four.y, by, accumulators[4 * h + 1][w]);
            accumulators[4 * h + 2][w] = mad((float4)four.z, by, accumulators[4 * h + 2][w]);
            accumulators[4 * h + 3][w] = mad((float4)four.w, by, accumulators[4 * h + 3][w]);
          }
        }
      }
      // Four accumulators at a time, and the others move up. A loop written out would hold all the totals in registers.
      if (step < depth && step % PASS_TERMS == 0) {
        ROLLED for (int done = 0; done < ACCUMULATORS; done += 4) {
          UNROLLED for (int i = 0; i < 4; ++i) end_pass(&TOTAL(done + i), ACCUMULATOR(i), step == PASS_TERMS);
          UNROLLED for (int i = 4; i < ACCUMULATORS; ++i) ACCUMULATOR(i - 4) = ACCUMULATOR(i);
          UNROLLED for (int i = ACCUMULATORS - 4; i < ACCUMULATORS; ++i) ACCUMULATOR(i) = 0;
        }
      }
    }

    UNROLLED for (int h = 0; h < HIGH; ++h) {
      __local float* column = (__local float*)shared_elements[side][own_terms] + 64 * h + own_window;
      column[0] = next_elements[h].x;
      column[4 * ELEMENT_QUADS] = next_elements[h].y;
      column[8 * ELEMENT_QUADS] = next_elements[h].z;
      column[12 * ELEMENT_QUADS] = next_elements[h].w;
    }
    UNROLLED for (int w = 0; w < WIDE; ++w) shared_weights[side][down][16 * w + across] = next_weights[w];
    barrier(CLK_LOCAL_MEM_FENCE);
  }
  if (depth > PASS_TERMS) {
    UNROLLED for (int i = 0; i < ACCUMULATORS; ++i) ACCUMULATOR(i) += TOTAL(i);
  }

  const bool only_clamps = target_type == F32 && activation.x == CLAMP && !addend;
  UNROLLED for (int i = 0; i < 4 * HIGH; ++i) {
    const uint window = top + 64 * (i / 4) + 4 * down + i % 4;
    UNROLLED for (int w = 0; w < WIDE; ++w) {
      const uint quad = left + 16 * w + across;
      if (window >= elements || quad >= quads) continue;
      const int3 element = element_of(set * elements + window, height, width);
      const int output = group * output_channels + 4 * quad, count = output_channels - 4 * quad;
      const int at = place_of(to, element, output);
      if (only_clamps && is_one_vector(at, to.CHANNEL, count)) {
        const float4 sums = bias ? accumulators[i][w] + vload4(0, bias + output) : accumulators[i][w];
        ((__global float4*)target)[at >> 2] = bounded_four(sums, as_float(activation.y), as_float(activation.z));
      } else {
        finish_apart(accumulators[i][w], count, element, output, GIVEN_RESULTS);
      }
    }
  }
}
