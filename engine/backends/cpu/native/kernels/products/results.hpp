// Turns accumulators into the target's values while they are still in the nearest cache.
#pragma once

#include "kernels/pointwise/activation.hpp"
#include "kernels/pointwise/activation_f16.hpp"
#include "kernels/products/convolution.hpp"
#include "kernels/products/matrix.hpp"
#include "kernels/products/requantization.hpp"

namespace opserve {

// Float accumulators come already clamped to `low` and `high`.
class Results {
 public:
  explicit Results(const Arguments& arguments);

  // Whether a loop that stores `lanes` output channels at once may store these many straight to the target. It must
  // apply the `requantization`, and `finish_in_target` must follow.
  bool go_to_target(ptrdiff_t output_channels, ptrdiff_t lanes) const {
    return goes_to_target_ && output_channels % lanes == 0;
  }
  Requantization requantization(ptrdiff_t output_channel) const;
  void finish_in_target(char* to, ptrdiff_t columns, ptrdiff_t output_channels) const;

  // `accumulators` has a strip for each of `columns` neighbouring elements, and is used up. `to` is the first result's
  // place.
  void store_strips(void* accumulators, ptrdiff_t columns, Span output_channels, char* to) const;

  // The same for one output channel, whose accumulators lie side by side with a strip of room after them.
  void store_row(void* accumulators, ptrdiff_t columns, ptrdiff_t output_channel, char* to) const;

  bool clamps() const { return low() > -kInfinity || high() < kInfinity; }
  float low() const { return activation_.low(); }
  float high() const { return activation_.high(); }

  struct Lines {
    char* accumulators;  // A strip apart.
    ptrdiff_t lines, count;
    const float* factors;
    char* to;
    ptrdiff_t pitch;
  };

 private:
  void finish(const Lines& lines) const;
  void activate(char* values, size_t count) const;
  const float* factors_from(ptrdiff_t output_channel) const;
  void scale(const Lines& lines) const;
  template <class T, bool kScales, bool kClamps = false>
  void narrow(const Lines& lines) const;

  Activation activation_;
#ifdef OPSERVE_F16
  HalfActivation half_activation_;
#endif
  Strides target_;
  std::vector<float> factors_;  // None for float accumulators, and one strip if all output channels share a factor.
  float divisor_;
  int offset_;
  ptrdiff_t itemsize_;
  bool in_halves_, is_signed_, goes_to_target_, scales_first_;
  bool clamps_bytes_ = false;  // Whether the clamp does more than saturation does.
  void (Results::*narrow_)(const Lines&) const;
  CopyMatrix copy_;
};

}  // namespace opserve
