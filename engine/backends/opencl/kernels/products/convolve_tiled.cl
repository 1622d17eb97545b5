// Convolution as a matrix product whose rows are windows, for groups of 256 work items. A group keeps a tile of
// 64·HIGH windows by 64·WIDE kernels in registers, and passes their cells and weights through local memory.
#include "products.cl"

#define DEEP 16
#define CELL_QUADS (16 * HIGH + 1)  // The odd one spreads a column's stores over the banks.

// How the source lets four neighbouring terms be read.
enum { APART, OF_ONE_CELL, AS_A_VECTOR };

// A term's number as (rows down, columns across, channel) from its window's start.
int3 term_of(uint index, Slide rows, Slide columns, Divisor taps_across, Divisor channels) {
  const uint tap = quotient(index, channels), row = quotient(tap, taps_across);
  return (int3)(row * rows.DILATION, (tap - row * taps_across.x) * columns.DILATION, index - tap * channels.x);
}

// A set is `cells` windows that share their weights. With `partial` sums, each of `slices` takes `slice` of the terms.
__kernel void convolve_tiled(WINDOWS, __global const Sum4* weights, uint weights_per_item, RESULTS, uint tiles,
                             uint cells, uint kernels, uint quads, uint depth, uint slice, uint reading,
                             Divisor taps_across, Divisor tiles_across, Divisor tiles_down, Divisor groups,
                             Divisor sets, __global Sum4* partial) {
  __local Sum4 shared_cells[2][DEEP][CELL_QUADS], shared_weights[2][DEEP][16 * WIDE];
  const uint4 tile = unravel(min(group_index(), tiles - 1), groups, tiles_down, tiles_across);
  const uint part = quotient(tile.x, sets), set = tile.x - part * sets.x, group = tile.y;
  const uint top = tile.z * 64 * HIGH, left = tile.w * 16 * WIDE, pitch = groups.x * quads;
  const uint across = local_index() % 16, down = local_index() / 16;
  const uint begin = part * slice, end = min(depth, begin + slice);

  // Each work item fetches four terms of HIGH windows, and WIDE fours of weights.
  const uint own_window = local_index() / 4, own_terms = local_index() % 4 * 4;
  int3 windows[HIGH];
  UNROLLED for (int h = 0; h < HIGH; ++h) {
    const int3 cell = cell_of(set * cells + min(top + 64 * h + own_window, cells - 1), height, width);
    windows[h] =
        (int3)(start_of(rows, cell.y), start_of(columns, cell.z), place_of(from, cell.x, 0, 0, group * channels.x));
  }
  weights += set * (weights_per_item / 4) + group * quads;

  Sum4 sums[4 * HIGH][WIDE], next_cells[HIGH], next_weights[WIDE];
  UNROLLED for (int i = 0; i < 4 * HIGH * WIDE; ++i) sums[i / WIDE][i % WIDE] = 0;

  // Each turn fetches one step's terms while it multiplies those of the step before.
  for (uint step = begin, side = 0; step < end + DEEP; step += DEEP, side ^= 1) {
    const uint first = step + own_terms;
    if (reading == APART) {
      UNROLLED for (int i = 0; i < 4; ++i) {
        const int3 term = term_of(first + i, rows, columns, taps_across, channels);
        UNROLLED for (int h = 0; h < HIGH; ++h) {
          const int y = windows[h].x + term.x, x = windows[h].y + term.y;
          const bool is_there = first + i < end && is_inside(y, x, rows, columns);
          const Sum cell = is_there ? CELL(windows[h].z + y * from.ROW + x * from.COLUMN + term.z * from.CHANNEL) : 0;
          next_cells[h] = (Sum4)(next_cells[h].yzw, cell);
        }
      }
    } else {
      const int3 term = term_of(first, rows, columns, taps_across, channels);
      UNROLLED for (int h = 0; h < HIGH; ++h) {
        const int y = windows[h].x + term.x, x = windows[h].y + term.y, c = from.CHANNEL;
        next_cells[h] = 0;
        if (first < end && is_inside(y, x, rows, columns)) {
          const int at = windows[h].z + y * from.ROW + x * from.COLUMN + term.z * c;
          next_cells[h] = reading == AS_A_VECTOR ? FOUR_CELLS(at)
                                                 : (Sum4)(CELL(at), CELL(at + c), CELL(at + 2 * c), CELL(at + 3 * c));
        }
      }
    }
    UNROLLED for (int w = 0; w < WIDE; ++w) {
      const uint quad = left + 16 * w + across;
      next_weights[w] = step + down < end && quad < quads ? weights[(step + down) * pitch + quad] : (Sum4)0;
    }

    if (step > begin) {
      UNROLLED for (int k = 0; k < DEEP; ++k) {
        UNROLLED for (int h = 0; h < HIGH; ++h) {
          const Sum4 four = shared_cells[side ^ 1][k][16 * h + down];
          UNROLLED for (int w = 0; w < WIDE; ++w) {
            const Sum4 by = shared_weights[side ^ 1][k][16 * w + across];
            sums[4 * h + 0][w] = MULTIPLY_ADD((Sum4)four.x, by, sums[4 * h + 0][w]);
            sums[4 * h + 1][w] = MULTIPLY_ADD((Sum4)four.y, by, sums[4 * h + 1][w]);
            sums[4 * h + 2][w] = MULTIPLY_ADD((Sum4)four.z, by, sums[4 * h + 2][w]);
            sums[4 * h + 3][w] = MULTIPLY_ADD((Sum4)four.w, by, sums[4 * h + 3][w]);
          }
        }
      }
    }

    UNROLLED for (int h = 0; h < HIGH; ++h) {
      __local Sum* column = (__local Sum*)shared_cells[side][own_terms] + 64 * h + own_window;
      column[0] = next_cells[h].x;
      column[4 * CELL_QUADS] = next_cells[h].y;
      column[8 * CELL_QUADS] = next_cells[h].z;
      column[12 * CELL_QUADS] = next_cells[h].w;
    }
    UNROLLED for (int w = 0; w < WIDE; ++w) shared_weights[side][down][16 * w + across] = next_weights[w];
    barrier(CLK_LOCAL_MEM_FENCE);
  }

  UNROLLED for (int i = 0; i < 4 * HIGH; ++i) {
    const uint window = top + 64 * (i / 4) + 4 * down + i % 4;
    UNROLLED for (int w = 0; w < WIDE; ++w) {
      const uint quad = left + 16 * w + across;
      if (window >= cells || quad >= quads || group_index() >= tiles) continue;
      if (partial) {
        partial[(tile.x * cells + window) * pitch + group * quads + quad] = sums[i][w];
      } else {
        const int3 cell = cell_of(set * cells + window, height, width);
        finish_four(sums[i][w], kernels - 4 * quad, cell, group * kernels + 4 * quad, GIVEN_RESULTS);
      }
    }
  }
}

// `count` is the fours of one slice.
__kernel void add_slices(__global const Sum4* partial, uint count, uint slices, RESULTS, uint kernels, Divisor height,
                         Divisor width, Divisor all_quads, Divisor quads) {
  if (item_index() >= count) return;
  Sum4 sums = 0;
  for (uint i = 0; i < slices; ++i) sums += partial[i * count + item_index()];
  const uint4 at = unravel(item_index(), height, width, all_quads);
  const uint group = quotient(at.w, quads), own = 4 * (at.w - group * quads.x);
  finish_four(sums, kernels - own, convert_int3(at.xyz), group * kernels + own, GIVEN_RESULTS);
}
