// A chain of stages in F32, whose operands and target may be stored in any way.
#include "kernels/common/functions.hpp"
#include "kernels/pointwise/activation.hpp"
#include "kernels/pointwise/chain.hpp"

namespace opserve {
namespace {

OPSERVE_INLINE F32 standardize(F32 x, F32 mean, F32 scale, F32 shift) { return multiply_add(x - mean, scale, shift); }

OPSERVE_INLINE F32 squared_difference(F32 a, F32 b) { return (a - b) * (a - b); }

// a / b with its fraction dropped, and what that leaves of a. F64 gives both exactly if the quotient is under 2^28.
struct Division {
  F32 quotient, remainder;
  I32 is_exact;

  OPSERVE_INLINE Division(F32 a, F32 b) : is_exact((absolute(a / b) < 0x1p28f) & (absolute(b) < kInfinity)) {
    using Doubles = Vec<double, kLanes>;
    const Doubles above = __builtin_convertvector(is_exact ? a : F32{}, Doubles);
    const Doubles below = __builtin_convertvector(is_exact ? b : splat(1.0f), Doubles);
    const I32 whole = __builtin_convertvector(above / below, I32);
    quotient = to_f32(whole);
    remainder = with_sign_of(__builtin_convertvector(above - __builtin_convertvector(whole, Doubles) * below, F32), a);
  }
};

OPSERVE_INLINE F32 truncated_remainder(F32 a, F32 b) {
  const Division division(a, b);
  return mended(
      division.remainder, division.is_exact, [](float x, float y) { return std::fmod(x, y); }, a, b);
}

OPSERVE_INLINE F32 floored_remainder(F32 a, F32 b) {
  const F32 rest = truncated_remainder(a, b);
  return rest == 0 ? with_sign_of(rest, b) : (rest < 0) != (b < 0) ? rest + b : rest;
}

OPSERVE_INLINE F32 floored_quotient(F32 a, F32 b) {
  const Division division(a, b);
  const F32 rough = a / b, whole = with_sign_of(division.quotient, rough);
  return division.is_exact ? ((division.remainder != 0) & ((a < 0) != (b < 0)) ? whole - 1.0f : whole) : rough;
}

struct Stages {
  using Real = float;
  using Activation = opserve::Activation;

  template <bool kUniform>
  static Combine<float> combination(const std::string& name) {
    if (name == "POWER") return combine<float, kUniform, Functions<kFusedMultiplyAdd>::power, 0>;
    if (name == "SQUARED_DIFF") return combine<float, kUniform, squared_difference, 0>;
    if (name == "FLOOR_DIV") return combine<float, kUniform, floored_quotient, 0>;
    if (name == "MOD") return combine<float, kUniform, floored_remainder, 0>;
    if (name == "FMOD") return combine<float, kUniform, truncated_remainder, 0>;
    if (name == "STANDARDIZE") return combine<float, kUniform, standardize, 0, 1, 2>;
    return Arithmetic<float>::combination<kUniform>(name);
  }
};

const Kernel kPointwise("pointwise", make_launch<Pointwise<Stages>>);

}  // namespace
}  // namespace opserve
