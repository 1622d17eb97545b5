// The mean and standard deviation of a tensor's real values, summed in double.
// Buffers: input, mean, stddev.
#include "kernels/common/moments.hpp"
#include "kernels/common/real_values.hpp"
#include "kernels/common/reduce.hpp"
#include "kernels/statistics/window.hpp"

namespace opserve {
namespace {

template <class T>
class Statistics final : public Launch {
 public:
  // Stored values are measured as they are and scaled at the end, unless a reader is needed to make them real.
  Statistics(const Arguments& arguments, std::unique_ptr<Reader> reader)
      : window_(arguments), scale_(arguments.real("scale")), reader_(std::move(reader)) {}

  void run(void* const* buffers, Workers& workers) const override {
    const Moments moments =
        reduce_ranges(workers, window_.size(), kTaskBytes / sizeof(T), [&](size_t begin, size_t end) {
          Moments part;
          window_.for_each_span(begin, end, [&](size_t at, size_t count) { measure(part, buffers[0], at, count); });
          return part;
        });
    store<float>(buffers[1], moments.mean * scale_);
    store<float>(buffers[2], std::sqrt(moments.variance()) * scale_);
  }

 private:
  void measure(Moments& moments, const void* tensor, size_t at, size_t count) const {
    if (!reader_) return accumulate<double>(moments, static_cast<const T*>(tensor) + at, count);
    reader_->for_each_tile(tensor, nullptr, at, count, [&](const float* real, size_t, size_t length) {
      accumulate<double>(moments, real, length);
    });
  }

  Window window_;
  double scale_;
  std::unique_ptr<Reader> reader_;
};

const Kernel kStatistics("statistics", [](const Arguments& arguments) -> LaunchPointer {
  if (arguments.has("input_dtype")) return std::make_unique<Statistics<float>>(arguments, make_reader(arguments));
  return with_type<uint16_t, int16_t, uint32_t, int32_t, uint64_t, int64_t, float, double>(
      arguments.text("dtype"), [&](auto element) -> LaunchPointer {
        return std::make_unique<Statistics<decltype(element)>>(arguments, nullptr);
      });
});

}  // namespace
}  // namespace opserve
