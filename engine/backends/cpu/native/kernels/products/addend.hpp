// Adds a residual to a convolution's results while they are still in the cache, and clamps the sum.
#pragma once

#include "kernels/products/convolution.hpp"

namespace opserve {

// It has the target's type, and its buffer comes after all others.
class Addend {
 public:
  explicit Addend(const Arguments& arguments) : exists_(arguments.has("addend")) {
    if (!exists_) return;
    own_ = Strides::of(arguments, "addend"), target_ = Strides::of(arguments, "target");
    buffer_ = 3 + arguments.integer("has_bias");
    low_ = arguments.reals("bounds").at(0), high_ = arguments.reals("bounds").at(1);
    is_half_ = arguments.text("target_dtype") == "float16";
  }

  void add(void* const* buffers, ptrdiff_t item, Span down, Span across, Span channels) const {
    for (ptrdiff_t y = down.first; exists_ && y < down.first + down.count; ++y) {
      const char* from = static_cast<const char*>(buffers[buffer_]) + own_.at(item, y, across.first, channels.first);
      char* to = static_cast<char*>(buffers[2]) + target_.at(item, y, across.first, channels.first);
      is_half_ ? add_row<Half>(from, to, across.count, channels.count)
               : add_row<float>(from, to, across.count, channels.count);
    }
  }

 private:
  template <class T>
  void add_row(const char* from, char* to, ptrdiff_t columns, ptrdiff_t channels) const {
    constexpr ptrdiff_t kOne = sizeof(T);
    if (own_.channel == kOne && target_.channel == kOne) {
      if (own_.column == channels * kOne && target_.column == own_.column)
        return add_run<T>(from, to, columns * channels);
      for (ptrdiff_t x = 0; x < columns; ++x) add_run<T>(from + x * own_.column, to + x * target_.column, channels);
      return;
    }
    const ptrdiff_t run = own_.column == kOne && target_.column == kOne ? columns : 1;
    for (ptrdiff_t channel = 0; channel < channels; ++channel, from += own_.channel, to += target_.channel) {
      for (ptrdiff_t x = 0; x < columns; x += run) add_run<T>(from + x * own_.column, to + x * target_.column, run);
    }
  }

  template <class T>
  OPSERVE_INLINE void add_run(const char* from, char* to, size_t count) const {
    const auto sum = [low = splat(low_), high = splat(high_)](F32 a, F32 b) { return clamp(a + b, low, high); };
    const T* added = reinterpret_cast<const T*>(from);
    T* results = reinterpret_cast<T*>(to);
    size_t at = 0;
#pragma GCC unroll 4
    for (; at + kLanes <= count; at += kLanes)
      store_f32(results + at, sum(load_f32(results + at), load_f32(added + at)));
    if (const size_t rest = count - at) {
      store_first(results + at, rest,
                  sum(load_first<float>(results + at, rest, F32{}), load_first<float>(added + at, rest, F32{})));
    }
  }

  bool exists_, is_half_ = false;
  Strides own_{}, target_{};
  size_t buffer_ = 0;
  float low_ = 0, high_ = 0;
};

}  // namespace opserve
