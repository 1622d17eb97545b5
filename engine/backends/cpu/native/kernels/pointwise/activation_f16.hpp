// An activation function over an array of F16.
#pragma once

#include "kernels/pointwise/activation.hpp"

#ifdef OPSERVE_F16

namespace opserve {

class HalfActivation {
 public:
  // From the same arguments as an Activation.
  HalfActivation(const Arguments& arguments, const std::string& name);

  // `out` may be `in`.
  void operator()(const float16_t* in, float16_t* out, size_t count) const {
    loop_ ? loop_(in, out, count, a_, b_) : through_f32(in, out, count);
  }

  using Loop = void (*)(const float16_t* in, float16_t* out, size_t count, float a, float b);

 private:
  void through_f32(const float16_t* in, float16_t* out, size_t count) const;

  Activation wide_;
  Loop loop_;  // None for a function that F16 would compute too roughly.
  float a_, b_;
};

}  // namespace opserve

#endif
