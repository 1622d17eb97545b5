// Convolution without local memory.
#include "products.cl"

// One result for each work item, in the target's order. It suits groups with an output channel or two.
__kernel void convolve_singly(WINDOWS, __global const Accumulator* weights, uint weights_per_item, RESULTS, uint count,
                              Divisor outputs, Divisor output_channels) {
  if (item_index() >= count) return;
  const uint4 at = to.CHANNEL == 1 ? unravel(item_index(), height, width, outputs)
                                   : unravel(item_index(), outputs, height, width).xzwy;
  const int top = start_of(rows, at.y), left = start_of(columns, at.z),
            first = quotient(at.w, output_channels) * channels.x;
  weights += at.x * weights_per_item + at.w;
  Accumulator sum = 0;
  for (int i = 0; i < rows.TAPS; ++i) {
    for (int j = 0; j < columns.TAPS; ++j, weights += channels.x * outputs.x) {
      const int y = top + i * rows.DILATION, x = left + j * columns.DILATION;
      if (!is_inside(y, x, rows, columns)) continue;
      const int element = place_of(from, at.x, y, x, first);
      for (int c = 0; c < channels.x; ++c)
        sum = MULTIPLY_ADD(ELEMENT(element + c * from.CHANNEL), weights[c * outputs.x], sum);
    }
  }
  finish(sum, convert_int3(at.xyz), at.w, GIVEN_RESULTS);
}

// Four elements of a row by four output channels for each work item. `quads` counts the fours of a group's output
// channels.
__kernel void convolve_in_fours(WINDOWS, __global const Accumulator4* weights, uint weights_per_item, RESULTS,
                                uint count, uint output_channels, Divisor row_quads, Divisor all_quads, Divisor quads) {
  if (item_index() >= count) return;
  const uint4 at = unravel(item_index(), height, row_quads, all_quads);
  const uint group = quotient(at.w, quads), own = 4 * (at.w - group * quads.x);
  weights += at.x * (weights_per_item / 4) + at.w;
  Accumulator4 accumulators[4] = {0, 0, 0, 0};
  for (int i = 0; i < rows.TAPS; ++i) {
    for (int j = 0; j < columns.TAPS; ++j) {
      const int y = start_of(rows, at.y) + i * rows.DILATION;
      int elements[4];
      UNROLLED for (int k = 0; k < 4; ++k) {
        const int x = start_of(columns, min(4 * at.z + k, width.x - 1)) + j * columns.DILATION;
        elements[k] = is_inside(y, x, rows, columns) ? place_of(from, at.x, y, x, group * channels.x) : -1;
      }
      for (int c = 0; c < channels.x; ++c, weights += all_quads.x) {
        const Accumulator4 four = *weights;
        UNROLLED for (int k = 0; k < 4; ++k) {
          accumulators[k] = MULTIPLY_ADD((Accumulator4)(elements[k] < 0 ? 0 : ELEMENT(elements[k] + c * from.CHANNEL)),
                                         four, accumulators[k]);
        }
      }
    }
  }
  UNROLLED for (int k = 0; k < 4; ++k) {
    const int3 element = (int3)(at.x, at.y, 4 * at.z + k);
    if (element.z < width.x)
      finish_four(accumulators[k], output_channels - own, element, group * output_channels + own, GIVEN_RESULTS);
  }
}
