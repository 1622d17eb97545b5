// The innermost loop of a depthwise convolution: a row of windows, with a channel in each lane.
#pragma once

#include "kernels/common/slide.hpp"
#include "kernels/products/requantization.hpp"
#include "simd/lane_multipliers.hpp"

namespace opserve {

constexpr ptrdiff_t kAtOnce = 7;  // Windows. The maps of most networks are multiples of it.

// Steps count bytes.
struct DepthwiseRow {
  const char* elements;  // At the top row of taps that is not padding.
  const char *weights, *first_accumulators;
  const char* padding;  // A stored zero for each channel.
  char* accumulators;
  ptrdiff_t channels;
  ptrdiff_t first_tap_row, tap_rows;  // Those that are not padding.
  Slide across;
  ptrdiff_t row_step, element_step, weight_step, sum_step;
  int offset;  // Of 8-bit elements.
  bool clamps;
  float low, high;
  Requantization requantization;
};

// The sums of kWindows neighbouring windows, for one vector of channels. With kTaps and kStride known, the windows
// share the elements that they load, and none may reach further into the padding than half its width.
template <class M, ptrdiff_t kWindows, ptrdiff_t kTaps, ptrdiff_t kStride, bool kMeetsPadding>
class Windows {
 public:
  OPSERVE_INLINE Windows(const DepthwiseRow& row, ptrdiff_t first, ptrdiff_t channel)
      : row_(row), first_(first), start_(row.across.start(first)), channel_(channel) {
    const char* bias = row.first_accumulators + channel * sizeof(typename M::Scalar);
    unrolled<kWindows>([&](auto i) OPSERVE_LAMBDA { sums_[i] = M::load_accumulators(bias); });
  }

  // Padding is skipped.
  template <bool kInPasses>
  OPSERVE_INLINE void add_rows() {
    [[maybe_unused]] typename M::Accumulators totals[kWindows] = {};
    [[maybe_unused]] size_t terms = 0;
    const Slide& across = row_.across;
    const char* elements = first_element();
    const char* weights =
        row_.weights + row_.first_tap_row * across.taps * row_.weight_step + channel_ * sizeof(typename M::Weight);
    const auto next_weights = [&]() OPSERVE_LAMBDA {
      return M::load_weights(std::exchange(weights, weights + row_.weight_step));
    };
#pragma GCC unroll 1
    for (ptrdiff_t y = 0; y < row_.tap_rows; ++y, elements += row_.row_step) {
      if constexpr (kTaps > 0) {
        decltype(next_weights()) taps[kTaps];
        unrolled<kTaps>([&](auto x) OPSERVE_LAMBDA { taps[x] = next_weights(); });
        const char* next = elements;
        unrolled<kElements>([&](auto element) OPSERVE_LAMBDA {
          const char* const at = std::exchange(next, next + row_.element_step);
          if (is_there(element)) add_to_windows<element>(M::load_elements(at, row_.offset), taps);
        });
      } else {
        for (ptrdiff_t x = 0; x < across.taps; ++x) {
          const auto tap = next_weights();
          unrolled<kWindows>([&](ptrdiff_t i) OPSERVE_LAMBDA {
            const ptrdiff_t element = x * across.dilation + i * across.stride;
            if (is_there(element))
              M::add(sums_[i], M::load_elements(elements + element * row_.element_step, row_.offset), tap);
          });
          if constexpr (kInPasses) {
            if (++terms % kPassTerms == 0)
              unrolled<kWindows>([&](auto i)
                                     OPSERVE_LAMBDA { totals[i] += sums_[i], sums_[i] = typename M::Accumulators{}; });
          }
        }
      }
    }
    if constexpr (kInPasses) unrolled<kWindows>([&](auto i) OPSERVE_LAMBDA { sums_[i] += totals[i]; });
  }

  // For bytes that keep their offset, so that padding must be read too. The window is square, and the weights have a
  // word for each column and each M::kDepth rows.
  OPSERVE_INLINE void add_rows_with_offset() {
    constexpr ptrdiff_t kWords = divide_up(kTaps, M::kDepth);
    if constexpr (M::kDepth == 1) {
#pragma GCC unroll 1
      for (ptrdiff_t word = 0; word < kWords; ++word) add_word<1>(word, kWords);
    } else {
      unrolled<kWords>([&](auto word)
                           OPSERVE_LAMBDA { add_word<std::min(M::kDepth, kTaps - word * M::kDepth)>(word, kWords); });
    }
  }

  OPSERVE_INLINE void store() {
    char* to = row_.accumulators + first_ * row_.sum_step;
    const auto for_each = [&](const auto& f) OPSERVE_LAMBDA {
      unrolled<kWindows>([&](auto i) OPSERVE_LAMBDA { f(std::exchange(to, to + row_.sum_step), sums_[i]); });
    };
    using Scalar = typename M::Scalar;
    if constexpr (M::kIsFloat) {
      if (row_.clamps) {
        return for_each([&, low = splat(Scalar(row_.low)), high = splat(Scalar(row_.high))](char* at, auto& sums)
                            OPSERVE_LAMBDA {
                              M::bound(sums, low, high);
                              M::store_accumulators(at + channel_ * sizeof(Scalar), sums);
                            });
      }
    } else {
#ifdef OPSERVE_NEON
      if (row_.requantization.factors) {
        return requantize<2>(row_.requantization, channel_,
                             [&](const auto& requantizer, const auto& factors) OPSERVE_LAMBDA {
                               for_each([&](char* at, auto& sums) OPSERVE_LAMBDA {
                                 requantizer.store_row(at + channel_, {sums.low, sums.high}, factors);
                               });
                             });
      }
#endif
    }
    for_each([&](char* at, auto& sums) OPSERVE_LAMBDA { M::store_accumulators(at + channel_ * sizeof(Scalar), sums); });
  }

 private:
  static constexpr ptrdiff_t kElements = (kWindows - 1) * kStride + kTaps;

  OPSERVE_INLINE const char* first_element() const {
    return row_.elements + start_ * row_.element_step + channel_ * sizeof(typename M::Element);
  }

  OPSERVE_INLINE bool is_there(ptrdiff_t element) const {
    const bool is_inner = kTaps > 0 && element >= kTaps / 2 && element < kElements - kTaps / 2;
    return !kMeetsPadding || is_inner || size_t(start_ + element) < size_t(row_.across.size);
  }

  template <ptrdiff_t kElement, class Elements, class Taps>
  OPSERVE_INLINE void add_to_windows(const Elements& elements, const Taps& taps) {
    unrolled<kTaps>([&](auto x) OPSERVE_LAMBDA {
      constexpr ptrdiff_t kStart = kElement - ptrdiff_t{decltype(x)::value};
      if constexpr (kStart >= 0 && kStart % kStride == 0 && kStart / kStride < kWindows)
        M::add(sums_[kStart / kStride], elements, taps[x]);
    });
  }

  template <size_t kRows>
  OPSERVE_INLINE void add_word(ptrdiff_t word, ptrdiff_t words) {
    const char* weights = row_.weights + (word * row_.weight_step + channel_) * M::kDepth;
    decltype(M::load_weights(weights)) taps[kTaps];
    unrolled<kTaps>(
        [&](auto x) OPSERVE_LAMBDA { taps[x] = M::load_weights(weights + x * words * row_.weight_step * M::kDepth); });
    const char* next[kRows];
    ptrdiff_t steps[kRows];
    unrolled<kRows>([&](auto i) OPSERVE_LAMBDA {
      const ptrdiff_t y = word * M::kDepth + i - row_.first_tap_row;
      const bool is_padding = size_t(y) >= size_t(row_.tap_rows);
      next[i] = is_padding ? row_.padding + channel_ : first_element() + y * row_.row_step;
      steps[i] = is_padding ? 0 : row_.element_step;
    });
    unrolled<kElements>([&](auto element) OPSERVE_LAMBDA {
      const char* column[kRows];
      unrolled<kRows>([&](auto i) OPSERVE_LAMBDA {
        column[i] = is_there(element) ? next[i] : row_.padding;
        next[i] += steps[i];
      });
      add_to_windows<element>(M::load_elements(column), taps);
    });
  }

  const DepthwiseRow& row_;
  ptrdiff_t first_, start_, channel_;
  typename M::Accumulators sums_[kWindows];
};

template <class M, ptrdiff_t kWindows, ptrdiff_t kTaps, ptrdiff_t kStride, bool kMeetsPadding, bool kInPasses = false>
__attribute__((noinline)) void convolve_channels(const DepthwiseRow& given, ptrdiff_t first) {
  const DepthwiseRow row = given;  // Stores cannot change a copy, so it stays in registers.
  for (ptrdiff_t channel = 0; channel < row.channels; channel += M::kChannels) {
    Windows<M, kWindows, kTaps, kStride, kMeetsPadding> windows(row, first, channel);
    if constexpr (M::kKeepsOffsets) {
      windows.add_rows_with_offset();
    } else {
      windows.template add_rows<kInPasses>();
    }
    windows.store();
  }
}

template <class M, ptrdiff_t kTaps = 0, ptrdiff_t kStride = 0>
void convolve_row(const DepthwiseRow& row) {
  const Slide& across = row.across;
  if (across.outputs < kAtOnce) {
    constexpr ptrdiff_t kKnown = M::kKeepsOffsets;  // The other multipliers have one loop for all sizes.
    for (ptrdiff_t x = 0; x < across.outputs; ++x) convolve_channels<M, 1, kKnown * kTaps, kKnown, true>(row, x);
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

// For floats, and windows of more taps than a pass has terms.
template <class M>
void convolve_row_in_passes(const DepthwiseRow& row) {
  ptrdiff_t x = 0;
  for (; x + kAtOnce <= row.across.outputs; x += kAtOnce) convolve_channels<M, kAtOnce, 0, 0, true, true>(row, x);
  for (; x < row.across.outputs; ++x) convolve_channels<M, 1, 0, 0, true, true>(row, x);
}

}  // namespace opserve
