// Between a row of interleaved bytes and a row per channel.
#pragma once

#include <tuple>

#include "kernels/vision/rows.hpp"

namespace opserve {

template <size_t K>
void split_row(const uint8_t* pixels, const std::array<uint8_t*, K>& channels, size_t count) {
  const auto split = [](const uint8_t* from, auto*... to) OPSERVE_LAMBDA {
    const Pixels<K> in = load_pixels<K>(from);
    size_t channel = 0;
    (store(to, in[channel++]), ...);
  };
  std::apply([&](auto*... rows) { along_row(count, split, far<K * kVectorBytes>(pixels), near(rows)...); }, channels);
}

template <size_t K>
void merge_row(const std::array<const uint8_t*, K>& channels, uint8_t* pixels, size_t count) {
  const auto merge = [](uint8_t* to, auto*... from) OPSERVE_LAMBDA { store_pixels<K>(to, {load<Bytes>(from)...}); };
  std::apply([&](auto*... rows) { along_row(count, merge, far<K * kVectorBytes>(pixels), far(rows)...); }, channels);
}

}  // namespace opserve
