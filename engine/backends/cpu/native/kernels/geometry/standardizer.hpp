// The last steps to a network's input, a row at a time: mix the colours, standardize and store.
#pragma once

#include "kernels/color/channels.hpp"
#include "kernels/common/real_values.hpp"
#include "kernels/common/rows.hpp"

namespace opserve {

using ChannelRows = std::array<float*, 3>;

// One channel of the result.
struct Mix {
  std::vector<size_t> sources;
  std::vector<float> weights;
  float start, mean, factor;
  bool rounds;

  Mix(const Arguments& arguments, size_t channel)
      : start(arguments.reals("matrix")[4 * channel + 3]),
        mean(arguments.reals("means")[channel]),
        factor(arguments.reals("factors")[channel]),
        rounds(arguments.integer("rounds")) {
    for (size_t source = 0; source < 3; ++source) {
      const float weight = arguments.reals("matrix")[4 * channel + source];
      if (weight != 0) sources.push_back(source), weights.push_back(weight);
    }
  }

  void fill(const ChannelRows& resized, float* out, size_t count) const {
    with_constant<1, 2, 3>(sources.size(), [&](auto terms) {
      constexpr size_t kTerms = decltype(terms)::value;
      const auto rows = array_of<kTerms>([&](size_t k) { return resized[sources[k]]; });
      const auto by = array_of<kTerms>([&](size_t k) { return splat(weights[k]); });
      fill_row(out, count,
               [=, start = splat(start), mean = splat(mean), factor = splat(factor),
                rounds = rounds](size_t at) OPSERVE_LAMBDA {
                 return array_of<2>([&](size_t i) OPSERVE_LAMBDA {
                   F32 sum = start;
                   for (size_t k = 0; k < kTerms; ++k) sum += load<F32>(rows[k] + at + i * kLanes) * by[k];
                   const F32 color = clamp(sum, F32{}, splat(255.0f));
                   return ((rounds ? to_f32(to_integer<Rounding::kTowardZero>(color + 0.5f)) : color) - mean) * factor;
                 });
               });
    });
  }
};

template <class T>
void interleave(const std::array<const uint8_t*, 3>& planes, uint8_t* __restrict pixels, size_t count) {
  if constexpr (sizeof(T) == 1) return merge_row<3>(planes, pixels, count);
  const auto [a, b, c] = planes;
  for (size_t at = 0; at < count * sizeof(T); at += sizeof(T)) {
    store(pixels + 3 * at, load<T>(a + at));
    store(pixels + 3 * at + sizeof(T), load<T>(b + at));
    store(pixels + 3 * at + 2 * sizeof(T), load<T>(c + at));
  }
}

class Standardizer {
 public:
  explicit Standardizer(const Arguments& arguments)
      : height_(arguments.size("height")),
        width_(arguments.size("width")),
        row_bytes_(width_ * arguments.size("output_itemsize")),
        pad_(arguments.real("pad")),
        writer_(make_writer(arguments)) {
    for (size_t channel = 0; channel < arguments.reals("means").size(); ++channel)
      mixes_.emplace_back(arguments, channel);
    if (!arguments.integer("channels_last") || mixes_.size() == 1) return;
    const size_t itemsize = row_bytes_ / width_;
    interleave_ = itemsize == 1 ? interleave<uint8_t> : itemsize == 2 ? interleave<uint16_t> : interleave<uint32_t>;
  }

  size_t height() const { return height_; }
  size_t width() const { return width_; }
  size_t item_bytes() const { return mixes_.size() * height_ * row_bytes_; }

  // What one thread works in. The caller fills `resized`.
  struct Room {
    ChannelRows resized;
    std::array<uint8_t*, 3> planes;
    float* unwritten;
  };

  Room take_room(Scratch& scratch) const {
    return {array_of<3>([&](size_t) { return scratch.take<float>(width_); }),
            array_of<3>([&](size_t) { return scratch.take<uint8_t>(interleave_ ? row_bytes_ : 0); }),
            scratch.take<float>(writer_ ? width_ : 0)};
  }

  // The row shows `columns` of the picture, from `left` on, and else padding.
  void write_row(const Room& room, size_t y, size_t left, size_t columns, uint8_t* target) const {
    for (size_t channel = 0; channel < mixes_.size(); ++channel) {
      const Mix& mix = mixes_[channel];
      uint8_t* const out = interleave_ ? room.planes[channel] : target + (channel * height_ + y) * row_bytes_;
      float* const real = writer_ ? room.unwritten : reinterpret_cast<float*>(out);
      const auto pad = [value = splat((pad_ - mix.mean) * mix.factor)](size_t) OPSERVE_LAMBDA { return value; };
      fill_row(real, left, pad);
      mix.fill(room.resized, real + left, columns);
      fill_row(real + left + columns, width_ - left - columns, pad);
      if (writer_) writer_->write(out, nullptr, 0, width_, real);
    }
    if (interleave_) interleave_({room.planes[0], room.planes[1], room.planes[2]}, target + 3 * y * row_bytes_, width_);
  }

 private:
  size_t height_, width_, row_bytes_;
  float pad_;
  std::unique_ptr<Writer> writer_;
  std::vector<Mix> mixes_;
  decltype(&interleave<uint8_t>) interleave_ = nullptr;
};

}  // namespace opserve
