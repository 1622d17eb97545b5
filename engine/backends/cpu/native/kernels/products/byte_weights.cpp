// A few rows of F32 times weights that are stored as bytes. Such a product waits for its weights, so they are read as
// they lie, a row for each output channel, and become floats only in registers.
// Buffers: source, weights, target, and the bias and the addend if there are any.
#include "kernels/products/addend.hpp"
#include "kernels/products/results.hpp"

namespace opserve {
namespace {

template <class Weight, size_t kRows>
class ByteWeights final : public Launch {
 public:
  explicit ByteWeights(const Arguments& arguments)
      : shape_(arguments),
        results_(arguments),
        addend_(arguments),
        scales_(arguments.reals("weight_scales")),
        offsets_(arguments.integers("weight_offsets")),
        has_offsets_(std::any_of(offsets_.begin(), offsets_.end(), [](int64_t offset) { return offset; })) {}

  void run(void* const* buffers, Workers& workers) const override {
    const size_t strips = divide_up(shape_.output_channels, kStrip);
    workers.for_ranges(strips, workers.task_bytes() / (kStrip * shape_.channels), [&](ptrdiff_t strip, ptrdiff_t end) {
      for (; strip < end; ++strip)
        run_strip(buffers, {strip * kStrip, std::min(kStrip, shape_.output_channels - strip * kStrip)});
    });
  }

 private:
  void run_strip(void* const* buffers, Span own) const {
    const char* source = static_cast<const char*>(buffers[0]) + shape_.source.start;
    const float* elements[kRows];
    for (size_t row = 0; row < kRows; ++row) {
      elements[row] = reinterpret_cast<const float*>(source + ptrdiff_t(row) * shape_.source.column);
    }
    alignas(kCacheLine) float sums[kRows][kStrip];
    for (float* row : sums) shape_.read_bias(buffers, own.first, own.count, row);
    for (ptrdiff_t i = 0; i < own.count; ++i) {
      const size_t channel = own.first + i, entry = scales_.size() > 1 ? channel : 0;
      const Weight* weights = static_cast<const Weight*>(buffers[1]) + channel * shape_.channels;
      // Each lane has a sum of its own, so a pass is that many times longer.
      for (ptrdiff_t at = 0; at < shape_.channels; at += kPassTerms * kQuad) {
        const size_t end = std::min<ptrdiff_t>(at + kPassTerms * kQuad, shape_.channels);
        const auto products = has_offsets_ ? multiply(elements, weights, at, end, offsets_[entry])
                                           : multiply(elements, weights, at, end, 0);
        for (size_t row = 0; row < kRows; ++row) sums[row][i] += products[row] * float(scales_[entry]);
      }
    }
    map_floats(
        sums[0], kRows * kStrip, [&](F32 x) { return clamp(x, splat(results_.low()), splat(results_.high())); },
        sums[0]);
    results_.store_strips(sums, kRows, own, static_cast<char*>(buffers[2]) + shape_.target.at(0, 0, 0, own.first));
    addend_.add(buffers, 0, {0, 1}, {0, kRows}, own);
  }

  OPSERVE_INLINE std::array<float, kRows> multiply(const float* const (&elements)[kRows], const Weight* weights,
                                                   size_t at, size_t end, int offset) const {
    Quad<F32> sums[kRows] = {};
    for (; at + kQuad <= end; at += kQuad) {
      prefetch_span<1>(weights + at, kAheadBytes);
      const auto steps = load_integers(weights + at, offset);
      unrolled<4 * kRows>([&](size_t i) OPSERVE_LAMBDA {
        const size_t part = i / kRows, row = i % kRows;
        sums[row][part] =
            multiply_add(load<F32>(elements[row] + at + part * kLanes), to_f32(steps[part]), sums[row][part]);
      });
    }
    std::array<float, kRows> totals;
    unrolled<kRows>([&](size_t row) OPSERVE_LAMBDA {
      totals[row] = sum_lanes<float>((sums[row][0] + sums[row][1]) + (sums[row][2] + sums[row][3]));
      for (size_t i = at; i < end; ++i) totals[row] += load<float>(elements[row] + i) * (weights[i] - offset);
    });
    return totals;
  }

  Convolution shape_;
  Results results_;
  Addend addend_;
  std::vector<double> scales_;
  std::vector<int64_t> offsets_;
  bool has_offsets_;
};

const Kernel kernel("convolve_byte_weights", [](const Arguments& arguments) {
  return with_type<int8_t, uint8_t>(arguments.text("weights_dtype"), [&](auto weight) {
    return with_constant<1, 2>(Slide::of(arguments, "columns").outputs, [&](auto most) {
      return make_launch<ByteWeights<decltype(weight), most()>>(arguments);
    });
  });
});

}  // namespace
}  // namespace opserve
