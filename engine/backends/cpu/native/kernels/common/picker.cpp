#include "kernels/common/picker.hpp"

namespace opserve {

Picker::Picker(const std::vector<size_t>& offsets)
    : count_(offsets.size()), reach_(*std::max_element(offsets.begin(), offsets.end()) + 1) {
  // Calls f(block, window, start) for the fewest windows that cover each block's offsets and end within the row.
  const auto for_each_window = [&](const auto& f) {
    for (size_t first = 0; first < count_; first += kBlockBytes) {
      const auto begin = offsets.begin() + first, end = offsets.begin() + std::min(count_, first + kBlockBytes);
      for (size_t window = 0, covered = 0;; ++window) {
        size_t least = reach_;
        for (auto place = begin; place != end; ++place) least = *place < covered ? least : std::min(least, *place);
        if (least == reach_) break;
        f(first / kBlockBytes, window, std::min(least, std::max(reach_, kBlockBytes) - kBlockBytes));
        covered = least + kBlockBytes;
      }
    }
  };
  for_each_window([&](size_t, size_t window, size_t) { windows_ = std::max(windows_, window + 1); });
  lanes_.assign(round_up(count_, kVectorBytes) * windows_, kNoLane);
  starts_.assign(lanes_.size() / kBlockBytes, 0);
  for_each_window([&](size_t block, size_t window, size_t start) {
    const size_t slot = (block / kBlocks * windows_ + window) * kBlocks + block % kBlocks;
    starts_[slot] = start;
    for (size_t lane = 0, at = block * kBlockBytes; lane < kBlockBytes && at < count_; ++lane, ++at) {
      if (offsets[at] - start < kBlockBytes) lanes_[slot * kBlockBytes + lane] = offsets[at] - start;
    }
  });
}

Picker Picker::of_pixels(const std::vector<int64_t>& pixels, size_t step, size_t bytes) {
  std::vector<size_t> offsets(pixels.size() * bytes);
  for (size_t i = 0; i < offsets.size(); ++i) offsets[i] = pixels[i / bytes] * step + i % bytes;
  return Picker(offsets);
}

void Picker::copy(const uint8_t* row, ptrdiff_t ahead, uint8_t* out) const {
  fill(row, ahead, out, [](Bytes picked, size_t) OPSERVE_LAMBDA { return picked; });
}

}  // namespace opserve
