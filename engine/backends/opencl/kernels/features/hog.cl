// Histograms of oriented gradients: of cells, normalized in blocks, and scored in windows.
#include "angles.cl"
#include "pixels.cl"

// As in engine/primitives/features.py.
typedef struct {
  int rows, columns, height, width, step_y, step_x, grid_width, depth;
} Tiling;

// Where the `i`th value of a window lies in the grid.
int place_in(Tiling tiling, int window, int i) {
  const int run = tiling.width * tiling.depth, y = window / tiling.columns * tiling.step_y + i / run;
  return (y * tiling.grid_width + window % tiling.columns * tiling.step_x) * tiling.depth + i % run;
}

// An item for each cell.
__kernel void hog_cells(__global const uchar* restrict source, __global float* restrict target, Tiling cells,
                        Plane plane, int bins, int folded, int outside) {
  const int cell = item_index(), top = cell / cells.columns * cells.height, left = cell % cells.columns * cells.width;
  if (cell >= cells.rows * cells.columns) return;
  target += cell * bins;
  for (int bin = 0; bin < bins; ++bin) target[bin] = 0;
  for (int y = top; y < top + cells.height; ++y) {
    for (int x = left; x < left + cells.width; ++x) {
      const float gx = pixel_at(source, plane, y, x + 1, outside) - pixel_at(source, plane, y, x - 1, outside),
                  gy = pixel_at(source, plane, y + 1, x, outside) - pixel_at(source, plane, y - 1, x, outside);
      const float size = sqrt(gx * gx + gy * gy), position = turns(gx, gy, folded, true) * (bins << folded) + 0.5f;
      const int slot = position;
      const float upper = (position - slot) * size;
      target[slot ? slot - 1 : bins - 1] += size - upper;
      target[slot < bins ? slot : 0] += upper;
    }
  }
}

// An item for each block.
__kernel void hog_blocks(__global const float* restrict cells, __global float* restrict target, Tiling blocks,
                         int euclidean, float cap) {
  const int block = item_index(), count = blocks.height * blocks.width * blocks.depth;
  if (block >= blocks.rows * blocks.columns) return;
#define VALUE(i) cells[place_in(blocks, block, i)]
  float sum = 0;
  for (int i = 0; i < count; ++i) sum += euclidean ? VALUE(i) * VALUE(i) : VALUE(i);
  const float first = 1 / ((euclidean ? sqrt(sum) : sum) + 0.1f * count);
#define CAPPED(i) fmin(VALUE(i) * first, cap)
  sum = 0;
  for (int i = 0; isfinite(cap) && i < count; ++i) sum += CAPPED(i) * CAPPED(i);
  const float second = isfinite(cap) ? 1 / (sqrt(sum) + 0.001f) : 1;
  for (int i = 0; i < count; ++i) target[block * count + i] = CAPPED(i) * second;
}

// A group for each window.
__kernel void hog_scores(__global const float* restrict blocks, __global float* restrict target,
                         __global const float* restrict weights, Tiling windows) {
  __local float shared[MOST_GROUP];
  const int window = group_index(), count = windows.height * windows.width * windows.depth;
  float sum = 0;
  for (int i = local_index(); i < count; i += group_size()) {
    sum += blocks[place_in(windows, window, i)] * weights[i];
  }
  REDUCE_GROUP(shared, sum, PLUS);
  if (!local_index()) target[window] = sum + weights[count];
}
