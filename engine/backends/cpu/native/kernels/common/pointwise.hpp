// The pointwise loop, and the lookup of parameters that vary along one axis.
#pragma once

#include "kernels/common/kernel.hpp"

namespace opserve {

// The elements that pass between two stages at once: their F32 values stay in the L1 cache.
constexpr size_t kTile = 2048;

// Calls body(from, to, index) for each quad of `count` elements. `in` and `out` must not overlap, since a
// ragged end is covered by a quad that repeats some elements.
template <class In, class Out, class Body>
OPSERVE_INLINE void for_each_quad(const In* in, Out* out, size_t count, const Body& body) {
  if (count < kQuad) {
    In from[kQuad] = {};
    Out to[kQuad];
    std::memcpy(from, static_cast<const void*>(in), count * sizeof(In));
    body(from, to, 0);
    std::memcpy(static_cast<void*>(out), to, count * sizeof(Out));
    return;
  }
  const size_t last = count - kQuad;
#pragma GCC unroll 2
  for (size_t i = 0; i < last; i += kQuad) {
    prefetch_span<kQuad * sizeof(In)>(in + i, stream_ahead());
    prefetch_span<kQuad * sizeof(Out), true>(out + i, stream_ahead());
    body(in + i, out + i, i);
  }
  body(in + last, out + last, last);
}

OPSERVE_INLINE void widen_halves(const Half* in, float* out, size_t count) {
  for_each_quad(in, out, count, [](const Half* from, float* to, size_t) {
    for (size_t i = 0; i < kQuad; i += kLanes) store(to + i, load_f32(from + i));
  });
}

OPSERVE_INLINE void round_to_halves(const float* in, Half* out, size_t count) {
  for_each_quad(in, out, count, [](const float* from, Half* to, size_t) {
    for (size_t i = 0; i < kQuad; i += kLanes) store_f32(to + i, load<F32>(from + i));
  });
}

// out[i] = f(in[i]...), by vectors. `out` may be one of the inputs.
template <class Real, class F, class... Reals>
OPSERVE_INLINE void map_floats(Real* out, size_t count, const F& f, const Reals*... in) {
  constexpr size_t kOne = kLanesOf<Real>, kFour = 4 * kOne;
  Real* const quads_end = out + count / kFour * kFour;
  for (; out != quads_end; out += kFour, ((in += kFour), ...)) {
    (prefetch_span<4 * kVectorBytes>(in, stream_ahead()), ...);
    prefetch_span<4 * kVectorBytes, true>(out, stream_ahead());
    const auto results = quad([&](int i) OPSERVE_LAMBDA { return f(load<Vec<Real>>(in + i * kOne)...); });
    for (int i = 0; i < 4; ++i) store(out + i * kOne, results[i]);
  }
#pragma GCC unroll 1
  for (size_t at = 0, rest = count % kFour; at < rest; at += kOne) {
    store_some(out + at, rest - at, f(load_some(in + at, rest - at)...));
  }
}

// Splits the flat elements [at, at + count) where each run of `run` ends: body(run's index, first, how many).
template <class Body>
OPSERVE_INLINE void for_each_run(size_t at, size_t count, size_t run, const Body& body) {
  for (size_t index = at / run, end = at + count; at < end; ++index) {
    const size_t stop = std::min(end, (index + 1) * run);
    body(index, at, stop - at);
    at = stop;
  }
}

// A tensor seen as [outer, channels, run]. Long runs take their channel's parameters as scalars. For short ones
// the parameters are written out per element, over one period and a tile more, and are loaded as vectors.
class ChannelAxis {
 public:
  ChannelAxis(size_t channels, size_t run)
      : channels_(channels),
        run_(run),
        per_element_(channels > 1 && (run == 1 || (run < 4 * kQuad && channels * run <= kLongestPeriod))) {}

  bool per_element() const { return per_element_; }

  // One value per channel, in the form that `for_each_span` indexes.
  template <class T, class From>
  std::vector<T> table(const std::vector<From>& values) const {
    if (!per_element_) return {values.begin(), values.end()};
    std::vector<T> spread;
    const size_t length = channels_ * run_ + kTile + kQuad;
    spread.reserve(length + run_);
    for (size_t channel = 0; spread.size() < length; channel = channel + 1 < channels_ ? channel + 1 : 0) {
      spread.insert(spread.end(), run_, static_cast<T>(values[channel]));
    }
    return spread;
  }

  // Calls body(index into the tables, first element, how many) over [at, at + count).
  template <class Body>
  OPSERVE_INLINE void for_each_span(size_t at, size_t count, const Body& body) const {
    for_each_run(at, count, per_element_ ? kTile : run_, [&](size_t run, size_t first, size_t length) {
      body(per_element_ ? first % (channels_ * run_) : run % channels_, first, length);
    });
  }

 private:
  static constexpr size_t kLongestPeriod = 16384;

  size_t channels_, run_;
  bool per_element_;
};

}  // namespace opserve
