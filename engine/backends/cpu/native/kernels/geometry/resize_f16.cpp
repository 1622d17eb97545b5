// Bilinear resizing in F16, of maps whose pixels fill a vector or more. Each axis has two taps, both inside the map.
// Buffers: source, target.
#include "kernels/common/rows.hpp"

namespace opserve {
namespace {

class Resize final : public Launch {
 public:
  explicit Resize(const Arguments& arguments)
      : source_(arguments, "source"),
        target_(arguments, "target"),
        planes_(arguments.size("planes")),
        rows_(taps_of(arguments, "source_rows", source_.stride)),
        columns_(taps_of(arguments, "source_columns", source_.step)) {}

  void run(void* const* buffers, Workers& workers) const override {
    const size_t grain = divide_up(workers.task_bytes(), target_.stride);
    workers.for_ranges(planes_ * target_.height, grain, [&](size_t begin, size_t end) {
      for (size_t row = begin; row < end; ++row) {
        const char* map = source_.row<char>(buffers[0], row / target_.height * source_.height);
        blend_row(map, &rows_[2 * (row % target_.height)], target_.row<char>(buffers[1], row));
      }
    });
  }

 private:
  struct Tap {
    size_t offset;  // In bytes.
    float weight;
  };

  static std::vector<Tap> taps_of(const Arguments& arguments, const std::string& name, size_t step) {
    const auto& indices = arguments.integers(name + "_indices");
    const auto& weights = arguments.reals(name + "_weights");
    std::vector<Tap> taps;
    for (size_t i = 0; i < indices.size(); ++i) taps.push_back({indices[i] * step, float(weights[i])});
    return taps;
  }

  void blend_row(const char* map, const Tap* down, char* to) const {
    const size_t last = sizeof(float16_t) * source_.channels - kVectorBytes;
    for (size_t x = 0; x < target_.width; ++x, to += target_.step) {
      const Tap* across = &columns_[2 * x];
      const auto corners = quad([&](int i) { return map + down[i / 2].offset + across[i % 2].offset; });
      const auto weights = quad([&](int i) { return splat(float16_t(down[i / 2].weight * across[i % 2].weight)); });
      const auto blend = [&](size_t at) OPSERVE_LAMBDA {
        F16 sum = load<F16>(corners[0] + at) * weights[0];
        for (int i = 1; i < 4; ++i) sum = multiply_add(load<F16>(corners[i] + at), weights[i], sum);
        store(to + at, sum);
      };
      for (size_t at = 0; at < last; at += kVectorBytes) blend(at);
      blend(last);
    }
  }

  Plane source_, target_;
  size_t planes_;
  std::vector<Tap> rows_, columns_;
};

const Kernel kResize("resize_f16", make_launch<Resize>);

}  // namespace
}  // namespace opserve
