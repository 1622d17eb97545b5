#include "kernels/common/real_values.hpp"

namespace opserve {
namespace {

class HalfReader final : public Reader {
  void read(const void* tensor, const float*, size_t at, size_t count, float* real) const override {
    widen_halves(static_cast<const Half*>(tensor) + at, real, count);
  }
};

// real = scale · (stored − offset)
template <class T>
class AffineReader final : public Reader {
 public:
  AffineReader(const Arguments& arguments, const std::string& input)
      : axis_(arguments.reals(input + "_scales").size(), arguments.size(input + "_run")),
        scales_(axis_.table<float>(arguments.reals(input + "_scales"))),
        offsets_(axis_.table<int32_t>(arguments.integers(input + "_offsets"))) {}

  void read(const void* tensor, const float*, size_t at, size_t count, float* real) const override {
    axis_.for_each_span(at, count, [&](size_t index, size_t first, size_t length) {
      const auto convert = axis_.per_element() ? read_varying : read_uniform;
      convert(static_cast<const T*>(tensor) + first, real + (first - at), length, &scales_[index], &offsets_[index]);
    });
  }

 private:
  static void read_uniform(const T* in, float* out, size_t count, const float* scales, const int32_t* offsets) {
    for_each_quad(in, out, count, [scale = *scales, offset = *offsets](const T* from, float* to, size_t) {
      const auto steps = load_integers(from, offset);
      for (int i = 0; i < 4; ++i) store(to + i * kLanes, to_f32(steps[i]) * scale);
    });
  }

  static void read_varying(const T* in, float* out, size_t count, const float* scales, const int32_t* offsets) {
    for_each_quad(in, out, count, [=](const T* from, float* to, size_t at) {
      const auto stored = load_integers(from, 0);
      const auto real = quad([&](int i) {
        return to_f32(stored[i] - load<I32>(offsets + at + i * kLanes)) * load<F32>(scales + at + i * kLanes);
      });
      for (int i = 0; i < 4; ++i) store(to + i * kLanes, real[i]);
    });
  }

  ChannelAxis axis_;
  std::vector<float> scales_;
  std::vector<int32_t> offsets_;
};

// real = min + stored · (max − min) / 255
class RangeReader final : public Reader {
 public:
  explicit RangeReader(const Arguments& arguments) : item_size_(arguments.size("input_item_size")) {}

  void read(const void* tensor, const float* ranges, size_t at, size_t count, float* real) const override {
    for_each_run(at, count, item_size_, [&](size_t item, size_t first, size_t length) {
      const Range range(ranges, item);
      const float min = range.min, step = range.width / 255, full_size = 1 / range.factor;
      for_each_quad(static_cast<const uint8_t*>(tensor) + first, real + (first - at), length,
                    [=](const uint8_t* from, float* to, size_t) {
                      const auto steps = load_integers(from, 0);
                      for (int i = 0; i < 4; ++i) store(to + i * kLanes, (to_f32(steps[i]) * step + min) * full_size);
                    });
    });
  }

 private:
  size_t item_size_;
};

}  // namespace

std::unique_ptr<Reader> make_reader(const Arguments& arguments, const std::string& input) {
  const std::string& dtype = arguments.text(input + "_dtype");
  if (dtype == dtype_name<float>()) return nullptr;
  if (dtype == dtype_name<Half>()) return std::make_unique<HalfReader>();
  if (arguments.has("input_item_size")) return std::make_unique<RangeReader>(arguments);
  return with_type<uint8_t, int8_t, int16_t, int32_t>(dtype, [&](auto stored) -> std::unique_ptr<Reader> {
    return std::make_unique<AffineReader<decltype(stored)>>(arguments, input);
  });
}

}  // namespace opserve
