// Depthwise convolution with channels last. A work item keeps PIXELS neighbours in a row by four channels in registers.
//
// It takes ACROSS taps of a row at a time, and loads each pixel under them once. Neighbouring windows start HOP such
// pixels apart. For any other window both are 1, and the pixels lie a whole stride apart.
// Bytes are summed in F32, which is exact for so few terms.
#include "products.cl"

#if HALF_ARITHMETIC
typedef half4 Four;
#define AS_FOUR convert_half4
#else
typedef float4 Four;
#define AS_FOUR convert_float4
#endif

#define SPAN ((PIXELS - 1) * HOP + ACROSS)

__kernel void convolve_depthwise(WINDOWS, WEIGHTS, RESULTS, uint count, Divisor tiles_across, Divisor quads) {
  if (item_index() >= count) return;
  const uint4 at = unravel(item_index(), height, tiles_across, quads);
  const int3 first = (int3)(at.x, at.y, PIXELS * at.z);
  const float4 offsets = four_offsets(weight_offsets, 4 * at.w);
  const uint spacing = ACROSS > 1 ? 1 : columns.STRIDE;
  Four partial[PIXELS];
  UNROLLED for (int p = 0; p < PIXELS; ++p) partial[p] = 0;

  for (int i = 0; i < rows.TAPS; ++i) {
    const int y = start_of(rows, first.y) + i * rows.DILATION;
    if ((uint)y >= rows.SIZE) continue;
    __global const SOURCE* row = source + place_of(from, (int3)(first.x, y, 0), 4 * at.w);
    ROLLED for (int j = 0; j < columns.TAPS; j += ACROSS) {
      const uint left = start_of(columns, first.z) + j * columns.DILATION;
      Four by[ACROSS];
      UNROLLED for (int k = 0; k < ACROSS; ++k) {
        by[k] = AS_FOUR(four_weights(weights, (i * columns.TAPS + j + k) * quads.x + at.w, offsets));
      }
      UNROLLED for (int s = 0; s < SPAN; ++s) {
        // A pixel outside is loaded from inside and dropped, so that no load waits for a branch.
        const uint x = left + s * spacing;
        float4 stored = FOUR_ELEMENTS(row + min(x, columns.SIZE - 1u) * from.COLUMN);
        if (INTEGERS) stored -= (float)source_offset;
        const Four pixel = x < columns.SIZE ? AS_FOUR(stored) : (Four)0;
        UNROLLED for (int p = 0; p < PIXELS; ++p) {
          if (s >= p * HOP && s < p * HOP + ACROSS) partial[p] = mad(pixel, by[s - p * HOP], partial[p]);
        }
      }
    }
  }

  Sum4 sums[PIXELS];
#if INTEGERS
  UNROLLED for (int p = 0; p < PIXELS; ++p) sums[p] = convert_int4(partial[p]);
#else
  UNROLLED for (int p = 0; p < PIXELS; ++p) sums[p] = convert_float4(partial[p]);
#endif
  FINISH_TILE(sums, 4, first, 4 * at.w)
}
