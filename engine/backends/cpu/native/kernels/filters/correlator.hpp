// Correlates an image with a matrix, a row at a time. A matrix that is a column times a row takes a pass for each.
#pragma once

#include "kernels/common/borders.hpp"

namespace opserve {

class Correlator {
 public:
  // From the arguments whose names start with `name`, which engine/backends/cpu/calls/filters.py describes.
  Correlator(const Arguments& arguments, const std::string& name, const Plane& plane);

  // The rows that it reads at once, and the pixels to either side.
  size_t height() const { return height_; }
  size_t reach() const { return reach_; }

  int16_t* start(Scratch& scratch) const { return scratch.take<int16_t>(length_, margin_ + kCacheLine); }
  // `spare` is from start().
  void apply(BorderedRows<int16_t>& rows, ptrdiff_t y, int16_t* spare, void* out) const;

  struct Terms;
  struct Division {
    int32_t start, divisor, multiplier, shift;
  };

 private:
  using Sum = void (*)(const Terms&, const Division&, size_t count, void* out);

  // The entries of a matrix that are not 0.
  struct Pass {
    std::vector<size_t> rows;
    std::vector<ptrdiff_t> offsets;
    std::vector<int16_t> weights;
    Division division{};
    Sum sum;

    Pass() = default;
    Pass(const std::vector<int64_t>& matrix, size_t width, size_t channels, const std::string& finish, Division);
    void run(const int16_t* const* sources, ptrdiff_t first, size_t count, void* out) const;
  };

  size_t length_, height_, reach_, margin_;
  Pass down_, last_;
};

// The gradients of a grey image, as rows of T.
template <class T>
class Gradients {
 public:
  Gradients(const Pair<Correlator>& by, const Plane& plane, void* image, int outside, Scratch& scratch)
      : by_(by), rows_(plane, image, by[0].height(), by[0].reach(), outside, scratch), spare_(by[0].start(scratch)) {}

  void write(ptrdiff_t y, T* gx, T* gy) {
    by_[0].apply(rows_, y, spare_, gx);
    by_[1].apply(rows_, y, spare_, gy);
  }

 private:
  const Pair<Correlator>& by_;
  BorderedRows<int16_t> rows_;
  int16_t* spare_;
};

inline Pair<Correlator> gradient_filters(const Arguments& arguments, const Plane& plane) {
  return {Correlator(arguments, "filter0", plane), Correlator(arguments, "filter1", plane)};
}

}  // namespace opserve
