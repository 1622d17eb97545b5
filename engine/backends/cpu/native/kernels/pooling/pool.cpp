// Pooling over windows, and over regions of interest.
#include "kernels/pooling/pool.hpp"

namespace opserve {
namespace {

const Kernel kPool("pool", [](const Arguments& arguments) {
  if (arguments.text("operation") == "SUM") return make_launch<Pool<Sum<false>, float>>(arguments);
  if (arguments.text("operation") == "SUM_SQUARE") return make_launch<Pool<Sum<true>, float>>(arguments);
  return with_type<float, uint8_t, int8_t>(
      arguments.text("dtype"), [&](auto element) { return make_launch<Pool<Greatest, decltype(element)>>(arguments); });
});

// Buffers: source, regions, target.
class PoolRegions final : public Launch {
 public:
  explicit PoolRegions(const Arguments& arguments)
      : source_(arguments.integers("source_shape")),
        target_(arguments.integers("target_shape")),
        scale_(arguments.real("scale")) {}

  void run(void* const* buffers, Workers& workers) const override {
    const ptrdiff_t height = source_[1], width = source_[2], channels = source_[3], bin_rows = target_[1],
                    bin_columns = target_[2];
    workers.for_each_with_scratch(
        target_[0] * bin_rows, width * channels * sizeof(float), [&](size_t task, char* scratch) {
          const auto region =
              load<std::array<int32_t, 5>>(static_cast<const int32_t*>(buffers[1]) + task / bin_rows * 5);
          const auto row = [&](int64_t bin) { return edge(region[2], region[4], bin, bin_rows, height); };
          const auto column = [&](int64_t bin) { return edge(region[1], region[3], bin, bin_columns, width); };
          const ptrdiff_t top = row(task % bin_rows), rows = row(task % bin_rows + 1) - top, left = column(0);
          const ptrdiff_t item = std::clamp<int64_t>(region[0], 0, source_[0] - 1);
          const float* in = static_cast<const float*>(buffers[0]) + ((item * height + top) * width + left) * channels;
          float *line = reinterpret_cast<float*>(scratch),
                *out = static_cast<float*>(buffers[2]) + task * bin_columns * channels;
          if (rows) merge_taps<Greatest>(in, width * channels, rows, line, (column(bin_columns) - left) * channels, 1);
          for (ptrdiff_t bin = 0; bin < bin_columns; ++bin, out += channels) {
            if (const ptrdiff_t first = column(bin), elements = column(bin + 1) - first; rows && elements) {
              merge_taps<Greatest>(line + (first - left) * channels, channels, elements, out, channels, 1);
            } else {
              std::memset(static_cast<void*>(out), 0, channels * sizeof(float));
            }
          }
        });
  }

 private:
  int64_t scaled(int32_t coordinate) const { return std::clamp(coordinate * scale_, 0.0f, 0x1p30f) + 0.5; }

  int64_t edge(int32_t start, int32_t size, int64_t bin, int64_t bins, int64_t limit) const {
    return std::min(limit, scaled(start) + bin * std::max<int64_t>(scaled(size), 1) / bins);
  }

  std::vector<int64_t> source_, target_;
  float scale_;
};

const Kernel kPoolRegions("pool_regions", make_launch<PoolRegions>);

}  // namespace
}  // namespace opserve
