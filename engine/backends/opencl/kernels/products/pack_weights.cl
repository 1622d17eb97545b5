// Weights, in the order that products.cl describes. Integers lose their offsets.
#include "slide.cl"
#include "stored.cl"

// `from` is the place of the first weight, and the steps to the next output channel, row, column, channel and item.
__kernel void pack_weights(__global const void* weights, uint type, int8 from, __global const int* offsets,
                           uint offset_step, __global int* packed, uint count, uint output_channels, Divisor pitch,
                           Divisor groups, Divisor depth, Divisor taps_across, Divisor channels) {
  if (item_index() >= count) return;
  const uint4 at = unravel(item_index(), depth, groups, pitch);
  const uint tap = quotient(at.y, channels), row = quotient(tap, taps_across), output = at.z * output_channels + at.w;
  const uint index = from.s0 + output * from.s1 + row * from.s2 + (tap - row * taps_across.x) * from.s3 +
                     (at.y - tap * channels.x) * from.s4 + at.x * from.s5;
  int weight = 0;
  if (at.w < output_channels) weight = load_bits(weights, type, index) - (offsets ? offsets[output * offset_step] : 0);
  packed[item_index()] = weight;
}
