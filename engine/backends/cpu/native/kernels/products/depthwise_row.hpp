// The innermost loop of a depthwise convolution: a row of windows, with a channel in each lane.
#pragma once

#include "kernels/common/slide.hpp"
#include "simd/multipliers.hpp"

namespace opserve {

constexpr ptrdiff_t kAtOnce = 7;  // Windows. The maps of most networks are multiples of it.

// MatrixStrides count bytes.
struct DepthwiseRow {
  const char *elements, *weights, *first_accumulators;  // The first two are at the top row of taps that is not padding.
  char* accumulators;
  ptrdiff_t channels, tap_rows;
  Slide across;
  ptrdiff_t row_step, element_step, weight_step, sum_step;
  int offset;  // Of 8-bit elements.
  bool clamps;
  float low, high;
};

// With kTaps and kStride known, neighbouring windows share the elements that they load.
template <class M, ptrdiff_t kWindows, ptrdiff_t kTaps, ptrdiff_t kStride, bool kMeetsPadding>
OPSERVE_INLINE void convolve_windows(const DepthwiseRow& row, ptrdiff_t first, ptrdiff_t channel) {
  using Accumulators = typename M::Accumulators;
  Accumulators accumulators[kWindows];
  unrolled<kWindows>(
      [&](auto i) OPSERVE_LAMBDA { accumulators[i] = M::load_accumulators(row.first_accumulators + 4 * channel); });
  const Slide& across = row.across;
  const ptrdiff_t start = across.start(first);
  const auto is_there = [&](ptrdiff_t element) {
    return !kMeetsPadding || size_t(start + element) < size_t(across.size);
  };
  const char* elements = row.elements + start * row.element_step + channel * sizeof(typename M::Element);
  const char* weights = row.weights + channel * sizeof(typename M::Weight);
  const auto next_weights = [&]() OPSERVE_LAMBDA {
    return M::load_weights(std::exchange(weights, weights + row.weight_step));
  };
#pragma GCC unroll 1
  for (ptrdiff_t y = 0; y < row.tap_rows; ++y, elements += row.row_step) {
    if constexpr (kTaps > 0) {
      decltype(next_weights()) taps[kTaps];
      unrolled<kTaps>([&](auto x) OPSERVE_LAMBDA { taps[x] = next_weights(); });
      const char* next = elements;
      unrolled<(kWindows - 1) * kStride + kTaps>([&](auto element) OPSERVE_LAMBDA {
        const char* const at = std::exchange(next, next + row.element_step);
        if (!is_there(element)) return;
        const auto value = M::load_elements(at, row.offset);
        unrolled<kTaps>([&](auto x) OPSERVE_LAMBDA {
          constexpr ptrdiff_t kStart = ptrdiff_t{decltype(element)::value} - ptrdiff_t{decltype(x)::value};
          if constexpr (kStart >= 0 && kStart % kStride == 0 && kStart / kStride < kWindows) {
            M::add(accumulators[kStart / kStride], value, taps[x]);
          }
        });
      });
    } else {
      for (ptrdiff_t x = 0; x < across.taps; ++x) {
        const auto tap = next_weights();
        unrolled<kWindows>([&](ptrdiff_t i) OPSERVE_LAMBDA {
          const ptrdiff_t element = x * across.dilation + i * across.stride;
          if (is_there(element))
            M::add(accumulators[i], M::load_elements(elements + element * row.element_step, row.offset), tap);
        });
      }
    }
  }
  if constexpr (std::is_same_v<typename M::Element, float>) {
    if (row.clamps)
      unrolled<kWindows>([&](auto i) OPSERVE_LAMBDA { M::bound(accumulators[i], splat(row.low), splat(row.high)); });
  }
  char* to = row.accumulators + first * row.sum_step + 4 * channel;
  unrolled<kWindows>(
      [&](auto i) OPSERVE_LAMBDA { M::store_accumulators(std::exchange(to, to + row.sum_step), accumulators[i]); });
}

template <class M, ptrdiff_t kWindows, ptrdiff_t kTaps, ptrdiff_t kStride, bool kMeetsPadding>
__attribute__((noinline)) void convolve_channels(const DepthwiseRow& given, ptrdiff_t first) {
  const DepthwiseRow row = given;  // Stores cannot change a copy, so it stays in registers.
  for (ptrdiff_t channel = 0; channel < row.channels; channel += M::kChannels) {
    convolve_windows<M, kWindows, kTaps, kStride, kMeetsPadding>(row, first, channel);
  }
}

template <class M, ptrdiff_t kTaps = 0, ptrdiff_t kStride = 0>
void convolve_row(const DepthwiseRow& row) {
  const Slide& across = row.across;
  if (across.outputs < kAtOnce) {
    for (ptrdiff_t x = 0; x < across.outputs; ++x) convolve_channels<M, 1, 0, 0, true>(row, x);
    return;
  }
  for (ptrdiff_t next = 0; next < across.outputs; next += kAtOnce) {
    const ptrdiff_t x = std::min(next, across.outputs - kAtOnce);
    if (across.start(x) < 0 || across.start(x + kAtOnce - 1) + across.span() > across.size) {
      convolve_channels<M, kAtOnce, kTaps, kStride, true>(row, x);
    } else {
      convolve_channels<M, kAtOnce, kTaps, kStride, false>(row, x);
    }
  }
}

}  // namespace opserve
