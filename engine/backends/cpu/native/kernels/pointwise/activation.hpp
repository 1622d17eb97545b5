// An activation function over an array.
#pragma once

#include "kernels/common/pointwise.hpp"

namespace opserve {

class Activation {
 public:
  // From the arguments `name`, `name`_a and `name`_b. CLAMP, from `a` to `b`, stands for the rectifiers. With
  // `portable`, the results have the same bits on every back end.
  Activation(const Arguments& arguments, const std::string& name, bool portable = false);

  // `out` may be `in`.
  void operator()(const float* in, float* out, size_t count) const { loop_(in, out, count, a_, b_); }

  bool is_clamp() const { return is_clamp_; }
  // The least and greatest result of a clamp. For any other function they are infinite.
  float low() const { return is_clamp_ ? a_ : -kInfinity; }
  float high() const { return is_clamp_ ? b_ : kInfinity; }

  using Loop = void (*)(const float* in, float* out, size_t count, float a, float b);

 private:
  Loop loop_;
  float a_, b_;
  bool is_clamp_;
};

}  // namespace opserve
