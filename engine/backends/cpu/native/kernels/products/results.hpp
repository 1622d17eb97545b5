// Turns accumulators into the target's values while they are still in the nearest cache.
#pragma once

#include "kernels/pointwise/activation.hpp"
#include "kernels/products/convolution.hpp"
#include "kernels/products/matrix.hpp"

namespace opserve {

// F32 accumulators come already clamped to `low` and `high`.
class Results {
 public:
  explicit Results(const Arguments& arguments);

  // Whether the accumulators of these many output channels are the results, and whole vectors of them may go straight
  // to the target.
  bool are_accumulators(ptrdiff_t output_channels) const {
    return are_accumulators_ && target_.channel == 4 && output_channels % kLanes == 0;
  }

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
  void scale(const Lines& lines) const;
  template <class T, bool kScales, bool kClamps = false>
  void narrow(const Lines& lines) const;

  Activation activation_;
  Strides target_;
  std::vector<float> factors_;  // None for F32 accumulators, and one strip if all output channels share a factor.
  float divisor_;
  int offset_;
  ptrdiff_t itemsize_;
  bool are_accumulators_, scales_first_;
  void (Results::*narrow_)(const Lines&) const;
  CopyMatrix copy_;
};

}  // namespace opserve
