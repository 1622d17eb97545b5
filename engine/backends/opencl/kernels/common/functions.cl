// The activations. Each takes the steps of its namesake in native/kernels/, and gives the bits of its `portable` form.
#include "common.cl"

enum {
  CLAMP,
  LOGISTIC,
  TANH,
  LEAKY_RELU,
  SOFT_RELU,
  ABS,
  SQUARE,
  SQRT,
  LINEAR,
  ELU,
  HARD_SWISH,
  SWISH,
  GELU,
  HARD_SIGMOID,
  EXP,
  LOG,
  ERF,
  RSQRT,  // From here on, only rare.cl has them.
  FLOOR,
  CEIL,
  ROUND,
  SIN,
  COS,
  FUNCTIONS
};

// These pass NaN on.
float at_least(float x, float low) { return x < low ? low : x; }
float bounded(float x, float low, float high) { return x > high ? high : at_least(x, low); }
float maximum(float a, float b) { return a > b || isnan(a) ? a : b; }
float minimum(float a, float b) { return a < b || isnan(a) ? a : b; }

// eˣ = result.x·(1 + result.y), for x from −88 to 89.
float2 exponential(float x) {
  const float shift = 0x1.8p23f + 127, shifted = x * 1.44269504f + shift, whole = shifted - shift;
  const float r = whole * 2.12194440e-4f + (whole * -0.693359375f + x);
  const float series = (((0.0083125235f * r + 0.0418901539f) * r + 0.166671146f) * r + 0.499992315f) * r + 1;
  return (float2)(as_float(as_uint(shifted) << 23), r * series);
}

// eˣ − less, for x ≤ 0.
float exp_minus(float x, float less) {
  const float2 e = exponential(at_least(x, -88));
  return e.x * e.y + (e.x - less);
}

float one_plus_exp(float x) {
  const float2 e = exponential(bounded(x, -88, 89));
  return e.x * (e.y + 1) + 1;
}

float log_one_plus(float x) {
  const float s = divide(x, x + 2), t = s * s;
  return s * ((((((0.153846154f * t + 0.181818182f) * t + 0.222222222f) * t + 0.285714286f) * t + 0.4f) * t +
               0.666666667f) *
                  t +
              2);
}

float logarithm(float x) {
  if (!(x > 0) || x == INFINITY) return x == 0 ? -INFINITY : x > 0 ? x : NAN;
  const bool tiny = x < 0x1p-126f;
  const int bits = as_int(tiny ? x * 0x1p24f : x), octave = (bits - as_int(0.70710678f)) >> 23;
  return (octave - 24 * tiny) * 0.693147181f + log_one_plus(as_float(bits - octave * (1 << 23)) - 1);
}

float normal_tail(float x) {
  const float t = divide(1, x * 0.231641888f + 1);
  const float series = (((0.530702715f * t - 0.726576014f) * t + 0.710706871f) * t - 0.142248368f) * t + 0.127414796f;
  return t * series * exp_minus(-0.5f * x * x, 0);
}

float swish(float x, float steepness) { return divide(x, one_plus_exp(-steepness * x)); }

typedef struct {
  int function;
  float a, b;
} Activation;

float activate(float x, Activation how) {
  const float a = how.a, b = how.b;
  switch (how.function) {
    case CLAMP:
      return bounded(x, a, b);
    case LOGISTIC:
      return divide(1, one_plus_exp(-x));
    case TANH: {
      const float e = exp_minus(-2 * fabs(b * x), 1);
      return a * copysign(divide(e, -2 - e), b * x);
    }
    case LEAKY_RELU:
      return x > 0 ? x : a * x;
    case SOFT_RELU:
      return at_least(x, 0) + log_one_plus(exp_minus(-fabs(x), 0));
    case ABS:
      return fabs(x);
    case SQUARE:
      return x * x;
    case SQRT:
      return sqrt(x);
    case LINEAR:
      return a * x + b;
    case ELU:
      return x > 0 ? x : a * exp_minus(x, 1);
    case HARD_SWISH:
      return x * (bounded(x + 3, 0, 6) * 0.166666667f);
    case SWISH:
      return swish(x, a);
    case HARD_SIGMOID:
      return bounded(a * x + b, 0, 1);
    case EXP: {
      const float2 e = exponential(bounded(0.5f * x, -60, 60));
      return (e.x * e.y + e.x) * (e.x * e.y + e.x);
    }
    case LOG:
      return logarithm(x);
    case ERF:
      return x == 0 ? x : copysign(1 - 2 * normal_tail(bounded(1.41421356f * fabs(x), 0, 15)), x);
    default:
      return -fmin(fabs(x), 15) * normal_tail(fmin(fabs(x), 15)) + at_least(x, 0);
  }
}

Activation activation_of(int4 packed) {
  const Activation how = {packed.x, as_float(packed.y), as_float(packed.z)};
  return how;
}
