// Brings the operands of a product into the order in which its kernel reads them. Each keeps its width.
#include "stored.cl"
#include "windows.cl"

// Packed weights are a matrix for each item that has its own. It has a row for each term of a sum, and `pitch` columns
// for each group. The terms come in runs, each filled up with zeros to `padded`.
//
// So that one load holds more than four weights, `vector.x` rows may be woven together, four columns at a time. Within
// such a vector, `vector.y` leads to the next term and `vector.z` to the next output channel.
// `from` has the output channel as its item, and the stride between items in s5. `flip` changes a byte's signedness.
__kernel void pack_weights(__global const void* weights, uint type, Strides from, int flip, __global void* packed,
                           uint count, uint output_channels, uint run, int4 vector, Divisor padded, Divisor pitch,
                           Divisor groups, Divisor depth, Divisor taps_across, Divisor channels) {
  if (item_index() >= count) return;
  const uint4 at = unravel(item_index(), depth, groups, pitch);
  const uint term = quotient(at.y, padded) * run + modulo(at.y, padded);
  int weight = 0;
  if (at.w < output_channels && modulo(at.y, padded) < run) {
    const uint tap = quotient(term, channels), row = quotient(tap, taps_across);
    const int3 element = (int3)(at.z * output_channels + at.w, row, tap - row * taps_across.x);
    weight = load_bits(weights, type, place_of(from, element, term - tap * channels.x) + at.x * from.s5) ^ flip;
  }
  const uint woven = at.y & (vector.x - 1), quad = (at.z * pitch.x + at.w) / 4;
  const uint first = (at.x * depth.x + at.y - woven) * groups.x * pitch.x + 4 * quad * vector.x;
  store_bits(packed, type, first + woven * vector.y + at.w % 4 * vector.z, weight);
}

// The sum of each column of packed bytes, which lie four terms to a word.
__kernel void sum_weights(__global const uint* packed, uint type, __global int* sums, uint count, uint words,
                          Divisor width) {
  if (item_index() >= count) return;
  packed += quotient(item_index(), width) * words * width.x + modulo(item_index(), width);
  int4 sum = 0;
  for (uint i = 0; i < words; ++i) {
    sum += type == S8 ? convert_int4(as_char4(packed[i * width.x])) : convert_int4(as_uchar4(packed[i * width.x]));
  }
  sums[item_index()] = sum.x + sum.y + sum.z + sum.w;
}

// A source whose channels are not whole vectors, as [item, row, column, group, term]. The terms are the taps of
// `columns` by the channels, and then zeros. A tap outside the source has the bits of `outside`.
__kernel void pack_source(__global const void* source, uint type, Strides from, int outside, Slide columns,
                          __global void* packed, uint count, Divisor height, Divisor width, Divisor groups,
                          Divisor padded, Divisor channels) {
  if (item_index() >= count) return;
  const uint4 at = unravel(quotient(item_index(), padded), height, width, groups);
  const int term = modulo(item_index(), padded), tap = quotient(term, channels);
  int bits = 0;
  if (tap < columns.TAPS) {
    const int x = start_of(columns, at.z) + tap * columns.DILATION, channel = (at.w - tap) * channels.x + term;
    bits = (uint)x < columns.SIZE ? load_bits(source, type, place_of(from, (int3)(at.x, at.y, x), channel)) : outside;
  }
  store_bits(packed, type, item_index(), bits);
}
