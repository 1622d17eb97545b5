// Between a row of interleaved bytes and a row per channel.
#pragma once

#include <tuple>

#include "kernels/common/rows.hpp"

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

// The sum of each two neighbours in both of two rows.
OPSERVE_INLINE Words sum_of_four(Bytes upper, Bytes lower) {
  const auto a = UWords(upper), b = UWords(lower);
  return Words((a & 0xFF) + (a >> 8) + (b & 0xFF) + (b >> 8));
}

// `count` rounded means of four.
inline void halve_rows(const uint8_t* upper, const uint8_t* lower, uint8_t* out, size_t count) {
  const auto mean_of_four = [](const uint8_t* first, const uint8_t* second, uint8_t* mean) OPSERVE_LAMBDA {
    const auto half = [&](size_t at) {
      return (sum_of_four(load<Bytes>(first + at), load<Bytes>(second + at)) + 2) >> 2;
    };
    store(mean, narrow(half(0), half(kVectorBytes)));
  };
  along_row(count, mean_of_four, far<2 * kVectorBytes>(upper), far<2 * kVectorBytes>(lower), far(out));
}

}  // namespace opserve
