// Turns sums into the target's values while they are still in the nearest cache.
#pragma once

#include "kernels/pointwise/activation.hpp"
#include "kernels/products/convolution.hpp"
#include "kernels/products/matrix.hpp"

namespace opserve {

// F32 sums come already clamped to `low` and `high`.
class Results {
 public:
  explicit Results(const Arguments& arguments);

  // Whether the sums of these many kernels are the results, and whole vectors of them may go straight to the target.
  bool are_sums(ptrdiff_t kernels) const { return are_sums_ && target_.channel == 4 && kernels % kLanes == 0; }

  // `sums` has a strip for each of `columns` neighbouring cells, and is used up. `to` is the first result's place.
  void store_strips(void* sums, ptrdiff_t columns, Span kernels, char* to) const;

  // The same for one kernel, whose sums lie side by side with a strip of room after them.
  void store_row(void* sums, ptrdiff_t columns, ptrdiff_t kernel, char* to) const;

  bool clamps() const { return low() > -kInfinity || high() < kInfinity; }
  float low() const { return activation_.low(); }
  float high() const { return activation_.high(); }

  struct Lines {
    char* sums;  // A strip apart.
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
  Places target_;
  std::vector<float> factors_;  // None for F32 sums, and one strip if all kernels share a factor.
  float divisor_;
  int offset_;
  ptrdiff_t itemsize_;
  bool are_sums_, scales_first_;
  void (Results::*narrow_)(const Lines&) const;
  CopyMatrix copy_;
};

}  // namespace opserve
