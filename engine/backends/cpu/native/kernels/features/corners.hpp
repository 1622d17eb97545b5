// Lists the corners that rows of scores hold, from any number of threads and so in any order.
#pragma once

#include <atomic>

#include "kernels/common/borders.hpp"

namespace opserve {

class CornerList {
 public:
  // Each entry is two U32: the bits of the score, and y · 2^16 + x.
  CornerList(void* entries, void* count) : entries_(static_cast<uint32_t*>(entries)), total_(count) {}
  ~CornerList() { store(total_, uint32_t(count_)); }

  // Takes the scores above `threshold` from the middle one of three rows. `spare` has room for two numbers per pixel.
  template <class T>
  void add(const std::array<const T*, 3>& rows, size_t y, const Area& area, T threshold, bool only_peaks,
           uint32_t* spare) {
    using V = Vec<T>;
    constexpr Bytes kLowBytes = make_lanes<Bytes>([](size_t i) { return i % sizeof(T) ? 0 : 0xFF; });
    uint32_t* next = spare;
    const V least = splat(threshold);
    for (size_t at = 0, left = area.left, right = area.right; at < right; at += kLanesOf<T>) {
      const auto beside = [&](int dy, int dx) OPSERVE_LAMBDA { return load<V>(rows[1 + dy] + at + dx); };
      const V score = beside(0, 0);
      auto found = score > least;
      if (!any(I32(found))) continue;
      if (only_peaks) {
        found &= score >= greater(greater(beside(-1, -1), beside(-1, 0)), greater(beside(-1, 1), beside(0, -1)));
        found &= score > greater(greater(beside(1, -1), beside(1, 0)), greater(beside(1, 1), beside(0, 1)));
      }
      for_each_set(Bytes(found) & kLowBytes, [&](size_t byte) {
        const size_t x = at + byte / sizeof(T);
        if (x < left || x >= right) return;
        store(next++, std::conditional_t<sizeof(T) == 1, uint32_t, T>(rows[1][x]));
        *next++ = y << 16 | x;
      });
    }
    if (next != spare)
      std::memcpy(entries_ + 2 * count_.fetch_add((next - spare) / 2), spare, (next - spare) * sizeof *next);
  }

 private:
  uint32_t* entries_;
  void* total_;
  std::atomic<size_t> count_{0};
};

}  // namespace opserve
