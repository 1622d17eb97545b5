// The mean and standard deviation of each of CHANNELS interleaved bytes, from exact integer sums.
// FLIP is 128 for signed bytes, which it maps onto unsigned ones.
#include "wide.cl"

// A piece is the fewest vectors that hold whole pixels.
#define VECTORS (CHANNELS == 3 ? 3 : 1)
#define PIECE (16 * VECTORS)
#define PIECES_AT_ONCE (CHANNELS == 3 ? 2 : 4)

// A wide sum (lo) and a wide sum of squares (hi).
typedef uint4 Totals;
Totals both_plus(Totals a, Totals b) { return (Totals)(plus(a.lo, b.lo), plus(a.hi, b.hi)); }

// `sums` has a (sum, sum of squares) for each channel.
void take_byte(uint2* sums, int position, uint byte) { sums[position % CHANNELS] += (uint2)(byte, mul24(byte, byte)); }

void take_piece(uint2* sums, const uint4* vectors) {
  UNROLLED for (int v = 0; v < VECTORS; ++v) {
    const uint4 flipped = vectors[v] ^ FLIP * 0x01010101u;
    const uint words[] = {flipped.x, flipped.y, flipped.z, flipped.w};
    UNROLLED for (int i = 0; i < 16; ++i) take_byte(sums, 16 * v + i, words[i / 4] >> i % 4 * 8 & 0xFF);
  }
}

__kernel void sum_bytes(__global const uchar* restrict image, uint first, uint rows, uint width, uint stride,
                        Divisor per_row, uint parts, __global Totals* partials) {
  __local Totals shared[MOST_GROUP];
  uint2 sums[CHANNELS];
  UNROLLED for (int c = 0; c < CHANNELS; ++c) sums[c] = 0;
  const uint step = parts * group_size(), pieces = rows * per_row.x;
  uint piece = item_index();

  // The usual case, a whole image, keeps several aligned loads in flight. The loop after it takes a ragged end.
  const uint whole = rows == 1 && first == 0 ? width / PIECE : 0;
  for (uint start = piece; start < whole; start += PIECES_AT_ONCE * step) {
    uint4 vectors[PIECES_AT_ONCE][VECTORS];
    UNROLLED for (int k = 0; k < PIECES_AT_ONCE; ++k) {
      const uint at = start + k * step;
      UNROLLED for (int v = 0; v < VECTORS; ++v) {
        vectors[k][v] = at < whole ? ((__global const uint4*)image)[at * VECTORS + v] : (uint4)(FLIP * 0x01010101u);
      }
    }
    UNROLLED for (int k = 0; k < PIECES_AT_ONCE; ++k) take_piece(sums, vectors[k]);
  }
  for (piece += whole; piece < pieces; piece += step) {
    const uint row = quotient(piece, per_row), x = (piece - row * per_row.x) * PIECE, at = first + row * stride + x;
    if (x + PIECE <= width) {
      uint4 vectors[VECTORS];
      UNROLLED for (int v = 0; v < VECTORS; ++v) {
        vectors[v] = at % 16 ? as_uint4(vload16(v, image + at)) : ((__global const uint4*)(image + at))[v];
      }
      take_piece(sums, vectors);
    } else {
      for (uint pixel = 0; x + pixel < width; pixel += CHANNELS) {
        UNROLLED for (int c = 0; c < CHANNELS; ++c) take_byte(sums, c, image[at + pixel + c] ^ FLIP);
      }
    }
  }

  UNROLLED for (int c = 0; c < CHANNELS; ++c) {
    Totals total = (Totals)(from_unsigned(sums[c].x), from_unsigned(sums[c].y));
    REDUCE_GROUP(shared, total, both_plus);
    if (!local_index()) partials[c * parts + group_index()] = total;
  }
}

// A group for each channel that is wanted. A real value is `scale` · (stored − `offset`).
__kernel void settle_sums(__global const Totals* partials, uint parts, uint first_channel, uint count, float scale,
                          int offset, __global float* mean, __global float* stddev, __global Wide* sum,
                          __global Wide* sum_squared) {
  __local Totals shared[MOST_GROUP];
  const uint output = group_index();
  Totals total = 0;
  for (uint part = local_index(); part < parts; part += group_size()) {
    total = both_plus(total, partials[(first_channel + output) * parts + part]);
  }
  REDUCE_GROUP(shared, total, both_plus);
  if (local_index()) return;

  // Sum the squares around the whole number nearest the mean: that is exact, and leaves little to cancel.
  const int whole = long_division(plus(total.lo, from_unsigned(count / 2)), count).x,
            rest = total.lo.lo - whole * count;
  const float fraction = divide(rest, count);
  const float squares = to_float(minus(total.hi, times(plus(total.lo, from_signed(rest)), whole)));
  mean[output] = fma(whole - offset, scale, fraction * scale);
  stddev[output] = sqrt(divide(squares - rest * fraction, count)) * scale;
  sum[output] = total.lo;
  sum_squared[output] = total.hi;
}
