#include "kernels/pointwise/activation.hpp"

#include "kernels/common/functions.hpp"

namespace opserve {
namespace {

template <F32 kFunction(F32 x, F32 a, F32 b)>
void loop(const float* in, float* out, size_t count, float a, float b) {
  map_floats(
      out, count, [a = splat(a), b = splat(b)](F32 x) OPSERVE_LAMBDA { return kFunction(x, a, b); }, in);
}

OPSERVE_INLINE F32 bounded(F32 x, F32 low, F32 high) { return clamp(x, low, high); }
OPSERVE_INLINE F32 floored(F32 x, F32 low, F32) { return at_least(x, low); }
OPSERVE_INLINE F32 leaky_relu(F32 x, F32 a, F32) { return x > 0 ? x : a * x; }
OPSERVE_INLINE F32 magnitude(F32 x, F32, F32) { return absolute(x); }
OPSERVE_INLINE F32 square(F32 x, F32, F32) { return x * x; }
OPSERVE_INLINE F32 root(F32 x, F32, F32) { return square_root(x); }
OPSERVE_INLINE F32 reciprocal_root(F32 x, F32, F32) { return 1.0f / square_root(x); }
OPSERVE_INLINE F32 rounded_down(F32 x, F32, F32) { return whole_below(x); }
OPSERVE_INLINE F32 rounded_up(F32 x, F32, F32) { return -whole_below(-x); }
OPSERVE_INLINE F32 rounded(F32 x, F32, F32) { return nearest_whole(x); }
template <int kQuarters>
OPSERVE_INLINE F32 sine(F32 x, F32, F32) {
  return Functions<kFusedMultiplyAdd>::sine<kQuarters>(x);
}
OPSERVE_INLINE F32 linear(F32 x, F32 a, F32 b) { return a * x + b; }
OPSERVE_INLINE F32 hard_swish(F32 x, F32, F32) { return x * (clamp(x + 3.0f, F32{}, splat(6.0f)) * (1.0f / 6)); }
OPSERVE_INLINE F32 hard_sigmoid(F32 x, F32 a, F32 b) { return clamp(a * x + b, F32{}, splat(1.0f)); }

template <bool kFused>
struct Curves {
  using F = Functions<kFused>;

  static OPSERVE_INLINE F32 over(F32 a, F32 b) { return kFused ? quick_quotient(a, b) : a / b; }
  static OPSERVE_INLINE F32 logistic(F32 x, F32, F32) { return over(splat(1.0f), F::one_plus_exp(-x)); }
  static OPSERVE_INLINE F32 swish(F32 x, F32 a, F32) { return over(x, F::one_plus_exp(-a * x)); }
  static OPSERVE_INLINE F32 tanh(F32 x, F32 a, F32 b) { return a * F::tanh(b * x); }
  static OPSERVE_INLINE F32 elu(F32 x, F32 a, F32) { return x > 0 ? x : a * F::exp_minus_one(x); }
  static OPSERVE_INLINE F32 soft_relu(F32 x, F32, F32) {
    return at_least(x, F32{}) + F::log_one_plus(F::exp(-absolute(x)));
  }
  static OPSERVE_INLINE F32 gelu(F32 x, F32, F32) {
    const F32 size = min_number(absolute(x), splat(15.0f));
    return F::mad(-size, F::normal_tail(size), at_least(x, F32{}));
  }
  static OPSERVE_INLINE F32 exp(F32 x, F32, F32) { return F::any_exp(x); }
  static OPSERVE_INLINE F32 log(F32 x, F32, F32) {
    const I32 tiny = x < 0x1p-126f;
    const F32 ordinary = F::log(tiny ? x * 0x1p24f : x, tiny ? splat(-24.0f) : F32{});
    return x == 0 ? splat(-kInfinity) : x == kInfinity ? x : x > 0 ? ordinary : splat(__builtin_nanf(""));
  }
  static OPSERVE_INLINE F32 erf(F32 x, F32, F32) {
    const F32 size = 1.0f - 2.0f * F::normal_tail(clamp(1.41421356f * absolute(x), F32{}, splat(15.0f)));
    return x == 0 ? x : with_sign_of(size, x);
  }
};

template <bool kFused>
Activation::Loop find_loop(const std::string& function, float b) {
  using C = Curves<kFused>;
  const std::map<std::string, Activation::Loop> loops = {
      {"CLAMP", b == kInfinity ? loop<floored> : loop<bounded>},
      {"LEAKY_RELU", loop<leaky_relu>},
      {"ABS", loop<magnitude>},
      {"SQUARE", loop<square>},
      {"SQRT", loop<root>},
      {"LINEAR", loop<linear>},
      {"HARD_SWISH", loop<hard_swish>},
      {"LOGISTIC", loop<C::logistic>},
      {"SWISH", loop<C::swish>},
      {"TANH", loop<C::tanh>},
      {"ELU", loop<C::elu>},
      {"SOFT_RELU", loop<C::soft_relu>},
      {"GELU", loop<C::gelu>},
      {"HARD_SIGMOID", loop<hard_sigmoid>},
      {"EXP", loop<C::exp>},
      {"LOG", loop<C::log>},
      {"ERF", loop<C::erf>},
      {"RSQRT", loop<reciprocal_root>},
      {"FLOOR", loop<rounded_down>},
      {"CEIL", loop<rounded_up>},
      {"ROUND", loop<rounded>},
      {"SIN", loop<sine<0>>},
      {"COS", loop<sine<1>>},
  };
  return loops.at(function);
}

}  // namespace

Activation::Activation(const Arguments& arguments, const std::string& name, bool portable)
    : a_(arguments.real(name + "_a")), b_(arguments.real(name + "_b")), is_clamp_(arguments.text(name) == "CLAMP") {
  loop_ = (portable ? find_loop<false> : find_loop<kFusedMultiplyAdd>)(arguments.text(name), b_);
}

}  // namespace opserve
