// A frame to a network's input, a row at a time: resize each channel, mix the colours, standardize and store.
// Buffers: source, target.
#include "kernels/color/channels.hpp"
#include "kernels/common/real_values.hpp"
#include "kernels/geometry/resizer.hpp"

namespace opserve {
namespace {

using Rows = std::array<float*, 3>;

// One channel of the result.
struct Mix {
  std::vector<size_t> sources;
  std::vector<float> weights;
  float start, mean, factor;

  Mix(const Arguments& arguments, size_t channel)
      : start(arguments.reals("matrix")[4 * channel + 3]),
        mean(arguments.reals("means")[channel]),
        factor(arguments.reals("factors")[channel]) {
    for (size_t source = 0; source < 3; ++source) {
      const float weight = arguments.reals("matrix")[4 * channel + source];
      if (weight != 0) sources.push_back(source), weights.push_back(weight);
    }
  }

  void fill(const Rows& resized, float* out, size_t count) const {
    with_constant<1, 2, 3>(sources.size(), [&](auto terms) {
      constexpr size_t kTerms = decltype(terms)::value;
      const auto rows = array_of<kTerms>([&](size_t k) { return resized[sources[k]]; });
      const auto by = array_of<kTerms>([&](size_t k) { return splat(weights[k]); });
      fill_row(out, count,
               [=, start = splat(start), mean = splat(mean), factor = splat(factor)](size_t at) OPSERVE_LAMBDA {
                 return array_of<2>([&](size_t i) OPSERVE_LAMBDA {
                   F32 sum = start;
                   for (size_t k = 0; k < kTerms; ++k) sum += load<F32>(rows[k] + at + i * kLanes) * by[k];
                   return (clamp(sum, F32{}, splat(255.0f)) - mean) * factor;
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

class Preprocess final : public Launch {
 public:
  explicit Preprocess(const Arguments& arguments)
      : height_(arguments.size("height")),
        width_(arguments.size("width")),
        top_(arguments.size("top")),
        left_(arguments.size("left")),
        rows_(arguments.size("rows")),
        columns_(arguments.size("columns")),
        itemsize_(arguments.size("output_itemsize")),
        pad_(arguments.real("pad")),
        writer_(make_writer(arguments)) {
    for (size_t i = 0; i < arguments.size("sources"); ++i) {
      resizers_.push_back(Resizer::make(arguments, "source" + std::to_string(i)));
    }
    for (size_t channel = 0; channel < arguments.reals("means").size(); ++channel)
      mixes_.emplace_back(arguments, channel);
    if (!arguments.integer("channels_last") || mixes_.size() == 1) return;
    interleave_ = itemsize_ == 1 ? interleave<uint8_t> : itemsize_ == 2 ? interleave<uint16_t> : interleave<uint32_t>;
  }

  void run(void* const* buffers, Workers& workers) const override {
    auto* target = static_cast<uint8_t*>(buffers[1]);
    const size_t row_bytes = width_ * itemsize_;
    for_bands(workers, height_, 12 * width_, 8, [&](Scratch& scratch, size_t begin, size_t end) {
      std::array<Resizer::Cache, 3> caches;
      for (size_t i = 0; i < resizers_.size(); ++i) caches[i] = resizers_[i]->start(scratch);
      const Rows resized = array_of<3>([&](size_t) { return scratch.take<float>(columns_); });
      const auto planes = array_of<3>([&](size_t) { return scratch.take<uint8_t>(interleave_ ? row_bytes : 0); });
      float* const unwritten = scratch.take<float>(writer_ ? width_ : 0);

      for (size_t y = begin; y < end; ++y) {
        const bool pictured = y - top_ < rows_;
        for (size_t i = 0; pictured && i < resizers_.size(); ++i) {
          resizers_[i]->real(buffers[0], y - top_, caches[i], resized[i]);
        }
        for (size_t channel = 0; channel < mixes_.size(); ++channel) {
          uint8_t* out = interleave_ ? planes[channel] : target + (channel * height_ + y) * row_bytes;
          fill(mixes_[channel], pictured ? &resized : nullptr, writer_ ? unwritten : reinterpret_cast<float*>(out));
          if (writer_) writer_->write(out, nullptr, 0, width_, unwritten);
        }
        if (interleave_) interleave_({planes[0], planes[1], planes[2]}, target + 3 * y * row_bytes, width_);
      }
    });
  }

 private:
  void fill(const Mix& mix, const Rows* resized, float* out) const {
    const auto pad = [value = splat((pad_ - mix.mean) * mix.factor)](size_t) OPSERVE_LAMBDA { return value; };
    if (!resized) return fill_row(out, width_, pad);
    fill_row(out, left_, pad);
    mix.fill(*resized, out + left_, columns_);
    fill_row(out + left_ + columns_, width_ - left_ - columns_, pad);
  }

  size_t height_, width_, top_, left_, rows_, columns_, itemsize_;
  float pad_;
  std::unique_ptr<Writer> writer_;
  std::vector<std::unique_ptr<Resizer>> resizers_;
  std::vector<Mix> mixes_;
  decltype(&interleave<uint8_t>) interleave_ = nullptr;
};

const Kernel kPreprocess("preprocess", make_launch<Preprocess>);

}  // namespace
}  // namespace opserve
