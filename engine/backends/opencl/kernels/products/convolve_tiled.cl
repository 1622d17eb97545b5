// Convolution as a matrix product whose rows are windows, for groups of 256 work items. A group keeps a tile of
// 64·HIGH windows by 64·WIDE output channels in registers, and passes their elements and weights through local memory.
#include "products.cl"

#define DEEP 16
#define ELEMENT_QUADS (16 * HIGH + 1)  // The odd one spreads a column's stores over the banks.

// How the source lets four neighbouring terms be read.
enum { APART, OF_ONE_ELEMENT, AS_A_VECTOR };

// A term's number as (rows down, columns across, channel) from its window's start.
int3 term_of(uint index, Slide rows, Slide columns, Divisor taps_across, Divisor channels) {
  const uint tap = quotient(index, channels), row = quotient(tap, taps_across);
  return (int3)(row * rows.DILATION, (tap - row * taps_across.x) * columns.DILATION, index - tap * channels.x);
}

// A set is `elements` windows that share their weights. With `partial` accumulators, each of `slices` takes `slice` of
// the terms.
__kernel void convolve_tiled(WINDOWS, __global const Accumulator4* weights, uint weights_per_item, RESULTS, uint tiles,
                             uint elements, uint output_channels, uint quads, uint depth, uint slice, uint reading,
                             Divisor taps_across, Divisor tiles_across, Divisor tiles_down, Divisor groups,
                             Divisor sets, __global Accumulator4* partial) {
  __local Accumulator4 shared_elements[2][DEEP][ELEMENT_QUADS], shared_weights[2][DEEP][16 * WIDE];
  const uint4 tile = unravel(min(group_index(), tiles - 1), groups, tiles_down, tiles_across);
  const uint part = quotient(tile.x, sets), set = tile.x - part * sets.x, group = tile.y;
  const uint top = tile.z * 64 * HIGH, left = tile.w * 16 * WIDE, pitch = groups.x * quads;
  const uint across = local_index() % 16, down = local_index() / 16;
  const uint begin = part * slice, end = min(depth, begin + slice);

  // Each work item fetches four terms of HIGH windows, and WIDE fours of weights.
  const uint own_window = local_index() / 4, own_terms = local_index() % 4 * 4;
  int3 windows[HIGH];
  UNROLLED for (int h = 0; h < HIGH; ++h) {
    const int3 element = element_of(set * elements + min(top + 64 * h + own_window, elements - 1), height, width);
    windows[h] = (int3)(start_of(rows, element.y), start_of(columns, element.z),
                        place_of(from, element.x, 0, 0, group * channels.x));
  }
  weights += set * (weights_per_item / 4) + group * quads;

  Accumulator4 accumulators[4 * HIGH][WIDE], next_elements[HIGH], next_weights[WIDE];
  UNROLLED for (int i = 0; i < 4 * HIGH * WIDE; ++i) accumulators[i / WIDE][i % WIDE] = 0;

  // Each turn fetches one step's terms while it multiplies those of the step before.
  for (uint step = begin, side = 0; step < end + DEEP; step += DEEP, side ^= 1) {
    const uint first = step + own_terms;
    if (reading == APART) {
      UNROLLED for (int i = 0; i < 4; ++i) {
        const int3 term = term_of(first + i, rows, columns, taps_across, channels);
        UNROLLED for (int h = 0; h < HIGH; ++h) {
          const int y = windows[h].x + term.x, x = windows[h].y + term.y;
          const bool is_there = first + i < end && is_inside(y, x, rows, columns);
          const Accumulator element =
              is_there ? ELEMENT(windows[h].z + y * from.ROW + x * from.COLUMN + term.z * from.CHANNEL) : 0;
          next_elements[h] = (Accumulator4)(next_elements[h].yzw, element);
        }
      }
    } else {
      const int3 term = term_of(first, rows, columns, taps_across, channels);
      UNROLLED for (int h = 0; h < HIGH; ++h) {
        const int y = windows[h].x + term.x, x = windows[h].y + term.y, c = from.CHANNEL;
        next_elements[h] = 0;
        if (first < end && is_inside(y, x, rows, columns)) {
          const int at = windows[h].z + y * from.ROW + x * from.COLUMN + term.z * c;
          next_elements[h] = reading == AS_A_VECTOR ? FOUR_ELEMENTS(at)
                                                    : (Accumulator4)(ELEMENT(at), ELEMENT(at + c), ELEMENT(at + 2 * c),
                                                                     ELEMENT(at + 3 * c));
        }
      }
    }
    UNROLLED for (int w = 0; w < WIDE; ++w) {
      const uint quad = left + 16 * w + across;
      next_weights[w] = step + down < end && quad < quads ? weights[(step + down) * pitch + quad] : (Accumulator4)0;
    }

    if (step > begin) {
      UNROLLED for (int k = 0; k < DEEP; ++k) {
        UNROLLED for (int h = 0; h < HIGH; ++h) {
          const Accumulator4 four = shared_elements[side ^ 1][k][16 * h + down];
          UNROLLED for (int w = 0; w < WIDE; ++w) {
            const Accumulator4 by = shared_weights[side ^ 1][k][16 * w + across];
            accumulators[4 * h + 0][w] = MULTIPLY_ADD((Accumulator4)four.x, by, accumulators[4 * h + 0][w]);
            accumulators[4 * h + 1][w] = MULTIPLY_ADD((Accumulator4)four.y, by, accumulators[4 * h + 1][w]);
            accumulators[4 * h + 2][w] = MULTIPLY_ADD((Accumulator4)four.z, by, accumulators[4 * h + 2][w]);
            accumulators[4 * h + 3][w] = MULTIPLY_ADD((Accumulator4)four.w, by, accumulators[4 * h + 3][w]);
          }
        }
      }
    }

    UNROLLED for (int h = 0; h < HIGH; ++h) {
      __local Accumulator* column = (__local Accumulator*)shared_elements[side][own_terms] + 64 * h + own_window;
      column[0] = next_elements[h].x;
      column[4 * ELEMENT_QUADS] = next_elements[h].y;
      column[8 * ELEMENT_QUADS] = next_elements[h].z;
      column[12 * ELEMENT_QUADS] = next_elements[h].w;
    }
    UNROLLED for (int w = 0; w < WIDE; ++w) shared_weights[side][down][16 * w + across] = next_weights[w];
    barrier(CLK_LOCAL_MEM_FENCE);
  }

  UNROLLED for (int i = 0; i < 4 * HIGH; ++i) {
    const uint window = top + 64 * (i / 4) + 4 * down + i % 4;
    UNROLLED for (int w = 0; w < WIDE; ++w) {
      const uint quad = left + 16 * w + across;
      if (window >= elements || quad >= quads || group_index() >= tiles) continue;
      if (partial) {
        partial[(tile.x * elements + window) * pitch + group * quads + quad] = accumulators[i][w];
      } else {
        const int3 element = element_of(set * elements + window, height, width);
        finish_four(accumulators[i][w], output_channels - 4 * quad, element, group * output_channels + 4 * quad,
                    GIVEN_RESULTS);
      }
    }
  }
}

// `count` is the fours of one slice.
__kernel void add_slices(__global const Accumulator4* partial, uint count, uint slices, RESULTS, uint output_channels,
                         Divisor height, Divisor width, Divisor all_quads, Divisor quads) {
  if (item_index() >= count) return;
  Accumulator4 accumulators = 0;
  for (uint i = 0; i < slices; ++i) accumulators += partial[i * count + item_index()];
  const uint4 at = unravel(item_index(), height, width, all_quads);
  const uint group = quotient(at.w, quads), own = 4 * (at.w - group * quads.x);
  finish_four(accumulators, output_channels - own, convert_int3(at.xyz), group * output_channels + own, GIVEN_RESULTS);
}
