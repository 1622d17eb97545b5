// Convolution with one result for each work item, in the target's order. It suits groups with an output channel or two.
#include "products.cl"

// The weights are read as they are stored, through `weight_strides`.
__kernel void convolve_singly(WINDOWS, WEIGHTS, RESULTS, Strides weight_strides, uint count, Divisor outputs,
                              Divisor output_channels) {
  if (item_index() >= count) return;
  const uint4 at = to.CHANNEL == 1 ? unravel(item_index(), height, width, outputs)
                                   : unravel(item_index(), outputs, height, width).xzwy;
  const int top = start_of(rows, at.y), left = start_of(columns, at.z);
  const int first = quotient(at.w, output_channels) * channels.x;
  const Sum weight_offset = WEIGHT_BYTES == 1 ? weight_offsets[at.w] : 0, offset = INTEGERS ? source_offset : 0;
  Sum sum = 0, total = 0;
  uint terms = 0;
  for (int i = 0; i < rows.TAPS; ++i) {
    for (int j = 0; j < columns.TAPS; ++j) {
      const int y = top + i * rows.DILATION, x = left + j * columns.DILATION;
      if (!is_inside(y, x, rows, columns)) continue;
      int element = place_of(from, (int3)(at.x, y, x), first);
      int weight = place_of(weight_strides, (int3)(at.w, i, j), 0) + at.x * weights_per_item;
      for (int c = 0; c < channels.x; ++c, element += from.CHANNEL, weight += weight_strides.CHANNEL) {
        sum += (ELEMENT(element) - offset) * (ONE_WEIGHT(weights, weight) - weight_offset);
        if (!INTEGERS && ++terms % PASS_TERMS == 0) total += sum, sum = 0;
      }
    }
  }
  finish(total + sum, 1, COLUMNS, convert_int3(at.xyz), at.w, GIVEN_RESULTS);
}
