// Reads what the correlations left: two packed images of S16, or of S32 if `wide`.
#include "pixels.cl"

#define GRADIENTS __global const short *gx, __global const short *gy, int wide, Divisor width, int height
#define PASS_GRADIENTS gx, gy, wide, width, height

// Past the edge they are 0, unless they `repeat`.
int2 gradient_at(GRADIENTS, int2 at, bool repeat) {
  const int2 nearest = clamp(at, (int2)0, (int2)(width.x - 1, height - 1));
  const int index = nearest.y * width.x + nearest.x;
  if (!repeat && any(nearest != at)) return 0;
  if (wide) return (int2)(((__global const int*)gx)[index], ((__global const int*)gy)[index]);
  return (int2)(gx[index], gy[index]);
}
