// Canny's edges. Candidates that touch are joined into trees, so no launch waits for an edge to spread.
// Pixel i is node i + 1, no parent has a greater number than its child, and the tree of node 0 holds the edges.
#include "gradients.cl"
#include "wide.cl"

#define NONE -1

Wide size_of(int2 gradient, int euclidean) {
  const uint2 g = abs(gradient);
  return euclidean ? plus(product(g.x, g.x), product(g.y, g.y)) : from_unsigned(g.x + g.y);
}

// Whether a direction lies within 22.5° of the axis that it goes `along`. tan 22.5° is √2 − 1.
bool is_near_axis(uint along, uint off) {
  return is_below(product(along + off, along + off), product(2 * along, along));
}

__kernel void mark_candidates(GRADIENTS, int euclidean, Wide lower, Wide upper, Area area, __global int* parents) {
  const int2 at = item_place(width);
  if (at.y >= height) return;
  const int2 g = gradient_at(PASS_GRADIENTS, at, false);
  const Wide size = size_of(g, euclidean);
  bool candidate = is_less(lower, size) && holds(area, at.y, at.x);
  if (candidate) {
    const int2 step = is_near_axis(abs(g.x), abs(g.y))   ? (int2)(1, 0)
                      : is_near_axis(abs(g.y), abs(g.x)) ? (int2)(0, 1)
                                                         : (int2)((g.x < 0) == (g.y < 0) ? 1 : -1, 1);
    const bool may_tie = step.x == 0 || step.y == 0;
    const Wide before = size_of(gradient_at(PASS_GRADIENTS, at - step, false), euclidean),
               after = size_of(gradient_at(PASS_GRADIENTS, at + step, false), euclidean);
    candidate = is_below(before, size) && is_below(after, plus(size, from_unsigned(may_tie)));
  }
  const int node = item_index() + 1;
  parents[node] = !candidate ? NONE : is_less(upper, size) ? 0 : node;
}

int parent_of(__global int* parents, int node) { return node ? atomic_or(parents + node, 0) : 0; }

// It halves the path on its way.
int root_of(__global int* parents, int node) {
  for (int parent; (parent = parent_of(parents, node)) != node;) {
    const int further = parent_of(parents, parent);
    atomic_min(parents + node, further);
    node = further;
  }
  return node;
}

void join(__global int* parents, int a, int b) {
  do {
    a = root_of(parents, a), b = root_of(parents, b);
  } while (a != b && atomic_cmpxchg(parents + max(a, b), max(a, b), min(a, b)) != max(a, b));
}

// Each candidate joins its left and its three upper neighbours.
__kernel void join_candidates(__global int* parents, Divisor width, int height) {
  const int2 at = item_place(width);
  const int node = item_index() + 1;
  if (at.y >= height || parent_of(parents, node) == NONE) return;
  for (int k = 0; k < 4; ++k) {
    const int y = at.y + k / 3 - 1, x = at.x + k % 3 - 1, other = y * width.x + x + 1;
    if (y >= 0 && x >= 0 && x < width.x && parent_of(parents, other) != NONE) join(parents, node, other);
  }
}

__kernel void draw_edges(__global int* parents, uint size, __global uchar* target) {
  const int node = item_index() + 1;
  if (item_index() < size) target[item_index()] = parent_of(parents, node) == NONE || root_of(parents, node) ? 0 : 255;
}
