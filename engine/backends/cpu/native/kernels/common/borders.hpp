// The last few rows of an image of bytes, with its border around them. Filters read these, and so need no edge cases.
#pragma once

#include "kernels/common/rows.hpp"

namespace opserve {

// Stands for the nearest pixel where a border's constant is expected.
constexpr int kNearest = -1;

// Repeats the first and the last pixel of a scratch row `reach` times.
template <class T>
void repeat_edges(T* row, size_t length, size_t channels, size_t reach) {
  for (size_t i = 0; i < reach * channels; ++i) {
    row[-1 - ptrdiff_t(i)] = row[channels - 1 - i];
    row[length + i] = row[length + i - channels];
  }
}

// T is uint8_t or int16_t. Rows are fetched when they are first asked for, which should be from the top down.
template <class T>
class BorderedRows {
 public:
  static constexpr size_t kMostRows = 31;

  // Any `count` neighbouring rows can be held at once, with `reach` pixels to either side.
  BorderedRows(const Plane& plane, void* image, size_t count, size_t reach, int outside, Scratch& scratch)
      : plane_(plane), image_(image), count_(count), reach_(reach), outside_(outside) {
    const size_t margin = reach * plane.channels;
    for (size_t slot = 0; slot < count; ++slot) {
      rows_[slot] = scratch.take<T>(plane.length(), margin);
      held_[slot] = PTRDIFF_MIN;
      if (!rows_[slot] || outside == kNearest) continue;
      std::fill_n(rows_[slot] - margin, margin, outside);
      std::fill_n(rows_[slot] + plane.length(), margin, outside);
    }
  }

  OPSERVE_INLINE const T* operator[](ptrdiff_t y) {
    const size_t slot = uint64_t(y + kMostRows * count_) % count_;
    if (held_[slot] != y) fetch(held_[slot] = y, rows_[slot]);
    return rows_[slot];
  }

 private:
  __attribute__((noinline)) void fetch(ptrdiff_t y, T* row) const {
    const ptrdiff_t nearest = std::clamp<ptrdiff_t>(y, 0, plane_.height - 1);
    if (nearest != y && outside_ != kNearest) return void(std::fill_n(row, plane_.length(), outside_));
    const auto copy = [](const uint8_t* from, T* to) OPSERVE_LAMBDA {
      for (size_t at = 0; at < kCacheLine; at += kLanesOf<T>) {
        sizeof(T) == 1 ? store(to + at, load<Bytes>(from + at)) : store(to + at, load_widened(from + at));
      }
    };
    along_row<kCacheLine>(plane_.length(), copy, resumed<kCacheLine>(plane_.row<const uint8_t>(image_, nearest)),
                          near<kCacheLine>(row));
    if (outside_ == kNearest) repeat_edges(row, plane_.length(), plane_.channels, reach_);
  }

  const Plane& plane_;
  void* image_;
  size_t count_, reach_;
  int outside_;
  std::array<T*, kMostRows> rows_;
  std::array<ptrdiff_t, kMostRows> held_;
};

// The last N rows of some result, by their number, which may be −1.
template <class T, size_t N>
class RowRing {
 public:
  RowRing(size_t length, size_t margin, Scratch& scratch)
      : rows_(array_of<N>([&](size_t) { return scratch.take<T>(length, margin); })) {}

  T* operator[](ptrdiff_t y) const { return rows_[size_t(y + N) % N]; }

 private:
  std::array<T*, N> rows_;
};

// The pixels that may hold a result.
struct Area {
  size_t top, bottom, left, right;

  explicit Area(const Arguments& arguments) : Area(arguments.integers("area").data()) {}
  explicit Area(const int64_t* edges) : top(edges[0]), bottom(edges[1]), left(edges[2]), right(edges[3]) {}
};

}  // namespace opserve
