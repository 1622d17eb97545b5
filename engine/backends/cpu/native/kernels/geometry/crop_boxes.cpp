// Boxes of a frame to a batch of a network's inputs. A row is first blended down the box, and then across it.
// Buffers: source, boxes, target, transforms.
#include <cmath>

#include "kernels/geometry/standardizer.hpp"

namespace opserve {
namespace {

// `size` pixels from `start` are resized to `resized`, and put `shift` into the target.
struct BoxAxis {
  int64_t start, size, resized = 0, shift = 0, first = 0, end = 0;  // The last two span what the target shows.

  BoxAxis(float low, float high, int64_t limit) {
    const auto rounded = [&](float at) { return int64_t(std::nearbyint(std::fmin(std::fmax(at, 0.f), float(limit)))); };
    start = std::min(rounded(low), limit - 1), size = std::max<int64_t>(rounded(high) - start, 1);
  }

  void place(std::pair<int64_t, int64_t> factor, int64_t extent) {
    resized = std::max<int64_t>((2 * size * factor.first + factor.second) / (2 * factor.second), 1);
    shift = (extent - resized) >> 1, first = std::max<int64_t>(shift, 0), end = std::min(shift + resized, extent);
  }

  double scale() const { return double(size) / resized; }
};

// For each result that the target shows, `each` pixels of the frame and their weights.
struct BoxTaps {
  size_t each;
  std::vector<int32_t> pixels;
  std::vector<float> weights;

  BoxTaps(const BoxAxis& axis, const std::string& policy, bool antialias) {
    const bool is_nearest = policy == "NEAREST_NEIGHBOR", is_area = policy == "AREA", is_cubic = policy == "BICUBIC";
    const double width = is_area ? axis.scale() : antialias ? std::max(axis.scale(), 1.0) : 1;
    const int64_t reach = std::ceil(is_area ? (width + 1) / 2 : is_cubic ? 2 * width : width);
    const auto weight_at = [&, a = antialias ? -0.5 : -0.75](double distance) {
      const double d = distance / width;
      if (is_area) return std::clamp((width + 1) / 2 - distance, 0.0, std::min(width, 1.0));
      if (!is_cubic) return std::max(1 - d, 0.0);
      return d < 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : d < 2 ? a * (d - 1) * (d - 2) * (d - 2) : 0;
    };
    each = is_nearest ? 1 : 2 * reach;
    for (int64_t result = axis.first - axis.shift; result < axis.end - axis.shift; ++result) {
      const double position = (result + 0.5) * axis.scale() - 0.5;
      const int64_t first =
          is_nearest ? (2 * result + 1) * axis.size / (2 * axis.resized) : int64_t(std::floor(position)) + 1 - reach;
      double total = 0;
      for (int64_t pixel = first; pixel < first + int64_t(each); ++pixel) {
        const int64_t inside = std::clamp<int64_t>(pixel, 0, axis.size - 1);
        const bool counts = inside == pixel || !(antialias || is_area);
        pixels.push_back(axis.start + inside);
        total += weights.emplace_back(is_nearest ? 1 : counts ? weight_at(std::abs(pixel - position)) : 0);
      }
      std::for_each(weights.end() - each, weights.end(), [&](float& weight) { weight /= total; });
    }
  }
};

class CropBoxes final : public Launch {
 public:
  explicit CropBoxes(const Arguments& arguments)
      : standardizer_(arguments),
        count_(arguments.size("count")),
        frame_height_(arguments.integers("frame").at(0)),
        frame_width_(arguments.integers("frame").at(1)),
        fit_(arguments.text("fit")),
        policy_(arguments.text("policy")),
        antialias_(arguments.integer("antialias")) {
    const auto& numbers = arguments.integers("planes");
    for (auto plane = numbers.begin(); plane != numbers.end(); plane += 6) {
      channels_.push_back({plane[0], plane[4], plane[5], plane[1] < frame_height_, plane[2] < frame_width_});
    }
  }

  void run(void* const* buffers, Workers& workers) const override {
    const int64_t height = standardizer_.height(), width = standardizer_.width();
    for (size_t item = 0; item < count_; ++item) {
      const auto [left, top, right, bottom] =
          load<std::array<float, 4>>(static_cast<const float*>(buffers[1]) + 4 * item);
      BoxAxis down(top, bottom, frame_height_), across(left, right, frame_width_);
      const std::pair by_rows{height, down.size}, by_columns{width, across.size};
      const bool follows_rows = (height * across.size < width * down.size) == (fit_ == "LETTERBOX");
      down.place(fit_ == "STRETCH" || follows_rows ? by_rows : by_columns, height);
      across.place(fit_ == "STRETCH" || !follows_rows ? by_columns : by_rows, width);
      const std::array<float, 6> transform = {float(across.scale()),
                                              0,
                                              float(across.start - across.shift * across.scale()),
                                              0,
                                              float(down.scale()),
                                              float(down.start - down.shift * down.scale())};
      store(static_cast<float*>(buffers[3]) + 6 * item, transform);
      crop(static_cast<const uint8_t*>(buffers[0]), down, across,
           static_cast<uint8_t*>(buffers[2]) + item * standardizer_.item_bytes(), workers);
    }
  }

 private:
  // Chroma is read as if it had been enlarged first.
  struct FrameChannel {
    int64_t offset, step, stride;
    bool halves_rows, halves_columns;
  };

  void crop(const uint8_t* source, const BoxAxis& down, const BoxAxis& across, uint8_t* target,
            Workers& workers) const {
    const BoxTaps vertical(down, policy_, antialias_), horizontal(across, policy_, antialias_);
    const size_t columns = across.end - across.first;
    for_bands(workers, standardizer_.height(), 24 * standardizer_.width(), 8,
              [&](Scratch& scratch, size_t begin, size_t end) {
                float* const blended = scratch.take<float>(4 * across.size + 4);
                const Standardizer::Room room = standardizer_.take_room(scratch);
                for (int64_t y = begin; y < int64_t(end); ++y) {
                  const bool pictured = down.first <= y && y < down.end;
                  for (size_t i = 0; pictured && i < channels_.size(); ++i) {
                    blend_down(source, channels_[i], across, vertical, y - down.first, blended);
                    blend_across(blended, channels_[i], across, horizontal, room.resized[i]);
                  }
                  standardizer_.write_row(room, y, across.first, pictured ? columns : 0, target);
                }
              });
  }

  // It takes the bytes between a channel's own too, so that the loop works on whole vectors.
  static void blend_down(const uint8_t* source, const FrameChannel& own, const BoxAxis& across, const BoxTaps& taps,
                         size_t result, float* __restrict sums) {
    const int64_t first = across.start >> own.halves_columns,
                  last = (across.start + across.size - 1) >> own.halves_columns;
    const size_t count = (last - first) * own.step + 1;
    std::fill_n(sums, count, 0.f);
    for (size_t tap = result * taps.each; tap < (result + 1) * taps.each; ++tap) {
      const uint8_t* __restrict row =
          source + own.offset + (taps.pixels[tap] >> own.halves_rows) * own.stride + first * own.step;
      const float weight = taps.weights[tap];
      for (size_t i = 0; i < count; ++i) sums[i] += weight * row[i];
    }
  }

  static void blend_across(const float* blended, const FrameChannel& own, const BoxAxis& across, const BoxTaps& taps,
                           float* out) {
    const int64_t first = across.start >> own.halves_columns;
    for (size_t tap = 0; tap < taps.pixels.size();) {
      float sum = 0;
      for (const size_t end = tap + taps.each; tap < end; ++tap) {
        sum += taps.weights[tap] * blended[((taps.pixels[tap] >> own.halves_columns) - first) * own.step];
      }
      *out++ = sum;
    }
  }

  Standardizer standardizer_;
  size_t count_;
  int64_t frame_height_, frame_width_;
  std::string fit_, policy_;
  bool antialias_;
  std::vector<FrameChannel> channels_;
};

const Kernel kCropBoxes("crop_boxes", make_launch<CropBoxes>);

}  // namespace
}  // namespace opserve
