// The last steps to a network's input: mixing the colours, standardizing and storing.
#include "stored.cl"

// `value` is whole if the type is.
void store_real(__global uchar* target, uint type, uint index, float value) {
  if (type == F32) {
    ((__global float*)target)[index] = value;
  } else if (HALVES && type == F16) {
    vstore_half_rte(value, index, (__global half*)target);
  } else {
    store_bits(target, type, index, saturate(convert_int_sat(value), type));
  }
}

// One channel of a network's input.
typedef struct {
  float weights[3], start, mean, factor;
} Mix;

// `steps` count elements to the next pixel and channel, and `affine` is a scale and an offset.
#define STANDARDIZING \
  uint type, __global const Mix *mixes, int channels, float pad, int rounds, int2 steps, float2 affine

// Stores the pixel with this number, in the item whose first element is `start`.
INLINE void standardize(__global uchar* target, uint start, uint pixel, bool pictured, float a, float b, float c,
                        STANDARDIZING) {
  for (int channel = 0; channel < channels; ++channel) {
    const Mix how = mixes[channel];
    const float color = clamp(how.start + a * how.weights[0] + b * how.weights[1] + c * how.weights[2], 0.0f, 255.0f);
    const float real = ((!pictured ? pad : rounds ? floor(color + 0.5f) : color) - how.mean) * how.factor;
    const float value = type < F16 ? rint(divide(real, affine.x)) + affine.y : real;
    store_real(target, type, start + pixel * steps.x + channel * steps.y, value);
  }
}
