// The sizes of a convolution, as engine/primitives/products.py describes them, and how it is cut into tasks.
#pragma once

#include <cmath>

#include "kernels/common/pointwise.hpp"
#include "kernels/common/slide.hpp"

namespace opserve {

// How many output channels' accumulators are finished together: enough to fill a vector with 8-bit results.
constexpr ptrdiff_t kStrip = 64;
constexpr ptrdiff_t kStripBytes = 4 * kStrip;  // The room for their accumulators, of 32 bits or fewer.

// In bytes.
struct Strides {
  ptrdiff_t start, item, row, column, channel;

  static Strides of(const Arguments& arguments, const std::string& name) {
    const auto& n = arguments.integers(name);
    return {n.at(0), n.at(1), n.at(2), n.at(3), n.at(4)};
  }

  ptrdiff_t at(ptrdiff_t i, ptrdiff_t y, ptrdiff_t x, ptrdiff_t c) const {
    return start + i * item + y * row + x * column + c * channel;
  }
};

// A launch's buffers are the source, the packed weights, the target, and the bias if there is one.
struct Convolution {
  explicit Convolution(const Arguments& arguments)
      : items(arguments.integer("items")),
        groups(arguments.integer("groups")),
        channels(arguments.integer("channels")),
        output_channels(arguments.integer("output_channels")),
        rows(Slide::of(arguments, "rows")),
        columns(Slide::of(arguments, "columns")),
        source(Strides::of(arguments, "source")),
        weights(Strides::of(arguments, "weights")),
        target(Strides::of(arguments, "target")),
        weights_per_item(arguments.integer("weights_per_item")),
        has_bias(arguments.integer("has_bias")),
        is_shared_out(arguments.integer("threads") > 1) {}

  ptrdiff_t taps() const { return rows.taps * columns.taps; }

  // Copies the bias of `count` output channels to a strip, and clears the rest of it.
  template <class Accumulator>
  void read_bias(void* const* buffers, ptrdiff_t output_channel, ptrdiff_t count, Accumulator* strip) const {
    std::fill_n(strip, kStrip, Accumulator{});
    if (!has_bias) return;
    const char* bias = static_cast<const char*>(buffers[3]) + 4 * output_channel;
    if constexpr (sizeof(Accumulator) == 2) {
      round_to_halves(reinterpret_cast<const float*>(bias), reinterpret_cast<Half*>(strip), count);
    } else {
      std::memcpy(strip, bias, 4 * count);
    }
  }

  ptrdiff_t items, groups, channels, output_channels;
  Slide rows, columns;
  Strides source, weights, target;
  ptrdiff_t weights_per_item;
  bool has_bias;
  bool is_shared_out;  // One thread gains nothing from tasks that repeat each other's work.
};

struct Span {
  ptrdiff_t first, count;
};

// `total` things in `parts` spans of about one size, a multiple of `unit`.
struct Cut {
  Cut() = default;
  Cut(ptrdiff_t total, ptrdiff_t most, ptrdiff_t unit = 1)
      : total(total),
        size(std::min<ptrdiff_t>(total, round_up(divide_up(total, divide_up(total, std::max(most, unit))), unit))),
        parts(divide_up(total, size)) {}

  // Takes this cut's digit off a task's number.
  Span take(size_t& task) const {
    const ptrdiff_t first = task % parts * size;
    task /= parts;
    return {first, std::min(size, total - first)};
  }

  ptrdiff_t total = 1, size = 1, parts = 1;
};

// Hands out aligned pieces of a thread's scratch memory, as offsets.
struct ScratchLayout {
  size_t bytes = 0;

  // The offset of a new piece. Vectors may run four cache lines past its end.
  size_t take(size_t count) { return std::exchange(bytes, bytes + round_up(count, kCacheLine) + 4 * kCacheLine); }
};

}  // namespace opserve
