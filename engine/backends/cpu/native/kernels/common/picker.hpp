// Gathers bytes from the same offsets of every row. Each 16 results come from a few windows of 16 bytes, by shuffles.
#pragma once

#include "kernels/common/rows.hpp"

namespace opserve {

class Picker {
 public:
  // `offsets` are offsets into a row.
  explicit Picker(const std::vector<size_t>& offsets);

  // The same for `bytes` bytes from each of some pixels.
  static Picker of_pixels(const std::vector<int64_t>& pixels, size_t step, size_t bytes);

  // As fill_row, with f(a vector of the picked bytes, index). The row `ahead` bytes on is fetched meanwhile.
  template <class T, class F>
  void fill(const uint8_t* row, ptrdiff_t ahead, T* out, const F& f) const {
    uint8_t padded[kBlockBytes] = {};
    if (reach_ < kBlockBytes) row = static_cast<uint8_t*>(std::memcpy(padded, row, reach_));
    const auto with = [&](auto windows) {
      fill_row(out, count_ / sizeof(T), [=, starts = starts_.data(), lanes = lanes_.data()](size_t at) OPSERVE_LAMBDA {
        const size_t first = at * sizeof(T) * windows;
        const uint32_t* start = starts + first / kBlockBytes;
        Bytes picked{};
        for (size_t i = 0; i < windows; ++i) {
          prefetch_span<1>(row + start[0], ahead + i * kVectorBytes);
          picked = pick(picked, row, start + i * kBlocks, load<Bytes>(lanes + first + i * kVectorBytes));
        }
        return f(picked, at);
      });
    };
    if (windows_ == 1) return with(std::integral_constant<size_t, 1>{});
    windows_ == 2 ? with(std::integral_constant<size_t, 2>{}) : with(windows_);
  }

  void copy(const uint8_t* row, ptrdiff_t ahead, uint8_t* out) const;

 private:
  size_t count_, reach_, windows_ = 0;
  std::vector<uint32_t> starts_;  // [vector, window, block]
  std::vector<uint8_t> lanes_;    // [vector, window, lane]
};

}  // namespace opserve
