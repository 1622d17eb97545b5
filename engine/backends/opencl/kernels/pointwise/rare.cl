// The functions that networks seldom have. The library's own sine and remainder may need 64-bit types.
#include "functions.cl"
#include "wide.cl"

// The bits of 1 / 2π, after a word of zeros.
__constant uint kTurnsPerRadian[] = {0, 0x28BE60DB, 0x9391054A, 0x7F09D5F4, 0x7D4D3770, 0x36D8A566, 0x4F10E410};

// sin(x + quarters·π/2). Whole turns are dropped in fixed point, as Payne and Hanek do, so x may have any size.
float sine(float x, uint quarters) {
  if (!isfinite(x)) return NAN;
  float r = x;
  if (fabs(x) > 0.5f) {
    const uint skipped = (as_uint(x) >> 23 & 0xFF) - 118, word = skipped / 32, shift = skipped % 32;
    const Wide bits = (Wide)(shifted_left((Wide)(kTurnsPerRadian[word + 2], kTurnsPerRadian[word + 1]), shift).hi,
                             shifted_left((Wide)(kTurnsPerRadian[word + 1], kTurnsPerRadian[word]), shift).hi);
    const Wide turns = negated_if(x < 0, times(bits, (as_uint(x) & 0x7FFFFF) | 0x800000));
    const uint nearest = (turns.hi + (1u << 29)) >> 30;
    r = to_float(turns - (Wide)(0, nearest << 30)) * (6.28318531f * 0x1p-64f);
    quarters += nearest;
  }
  const float s = r * r;
  const float odd = r * ((((2.75573192e-6f * s - 1.98412698e-4f) * s + 8.33333333e-3f) * s - 0.166666667f) * s + 1);
  const float even = (((2.48015873e-5f * s - 1.38888889e-3f) * s + 4.16666667e-2f) * s - 0.5f) * s + 1;
  return (quarters & 2 ? -1 : 1) * (quarters & 1 ? even : odd);
}

float activate_rarely(float x, int function) {
  if (function == RSQRT) return divide(1, sqrt(x));
  if (function >= SIN) return sine(x, function == COS);
  return copysign(function == FLOOR ? floor(x) : function == CEIL ? ceil(x) : rint(x), x);
}

// As C's fmod: a long division of the digits, eight at a time.
float truncated_remainder(float a, float b) {
  const uint above = as_uint(a) & INT_MAX, below = as_uint(b) & INT_MAX;
  if (!isfinite(a) || isnan(b) || !below) return NAN;
  if (above < below) return a;
  const int field_a = max(above >> 23, 1u), field_b = max(below >> 23, 1u);
  const uint by = below - ((field_b - 1) << 23);
  uint rest = (above - ((field_a - 1) << 23)) % by;
  for (int places = field_a - field_b; places > 0; places -= 8) rest = (rest << min(places, 8)) % by;
  return copysign(ldexp((float)rest, field_b - 150), a);
}

// `rest` is the truncated remainder.
float floored_remainder(float rest, float b) {
  return rest == 0 ? copysign(0.0f, b) : (rest < 0) != (b < 0) ? rest + b : rest;
}

// A quotient just short of a whole number may have been rounded up to it, and then the remainder tells.
float floored_quotient(float a, float b, float rest) {
  const float rough = divide(a, b), whole = copysign(floor(rough), rough);
  const bool is_nearly_b = fabs(rest) > fabs(b) - fabs(rest);
  const bool was_rounded_up = whole == rough && fabs(rest) > 0 && isfinite(b) && is_nearly_b == ((a < 0) == (b < 0));
  return was_rounded_up ? whole - 1 : whole;
}
