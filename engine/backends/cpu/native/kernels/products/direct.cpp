// Convolution with a column in each lane. It suits planes with too few kernels to fill a vector.
#include "kernels/products/band.hpp"
#include "kernels/products/panels.hpp"
#include "kernels/products/results.hpp"

namespace opserve {
namespace {

constexpr ptrdiff_t kMostWindows = 8192, kBandBytes = 128 << 10;
constexpr ptrdiff_t kKernels = 4;  // At once.

// Windows in neighbouring lanes need neighbouring cells. So with a stride, each tap of a row gets a plane of its own.
ptrdiff_t phases_of(const Slide& across) { return across.stride == 1 && across.span() <= 256 ? 1 : across.taps; }

Slide phase_of(Slide across, ptrdiff_t phase) {
  if (phases_of(across) > 1) across.taps = 1, across.before -= phase * across.dilation;
  return across;
}

template <class M>
class Direct : public Step {
 public:
  explicit Direct(const Arguments& arguments)
      : shape_(arguments),
        panels_(shape_, arguments, kKernels, 1),
        reader_(CellReader::of<typename M::Cell>(arguments)),
        results_(arguments),
        phases_(phases_of(shape_.columns)),
        blocks_(shape_, 4 * shape_.channels * phases_, kMostWindows, kBandBytes, kLanes),
        plane_(plane_of(0)),
        sums_pitch_(4 * (round_up(blocks_.columns.size, kStrip) + kStrip)),
        sums_at_(room_.take(kKernels * sums_pitch_)),
        spare_at_(room_.take(plane_.spare_bytes())),
        planes_at_(room_.take(shape_.channels * phases_ * plane_.bytes())) {}

  size_t packed_bytes() const { return panels_.bytes(); }
  void pack(const char* weights, char* packed, Workers& workers) const { panels_.pack(weights, packed, 0, workers); }

  void run(void* const* buffers, Workers& workers) const override {
    const size_t tasks = shape_.items * shape_.groups * blocks_.count();
    workers.for_each_with_scratch(tasks, room_.bytes, [&](size_t task, char* scratch) {
      const Span across = blocks_.columns.take(task), down = blocks_.rows.take(task);
      const ptrdiff_t group = task % shape_.groups, item = task / shape_.groups;
      const char* source = static_cast<const char*>(buffers[0]) + shape_.source.at(item, 0, 0, group * shape_.channels);
      fill_planes(source, down, across, scratch);
      for (ptrdiff_t own = 0; own < shape_.kernels; own += kKernels) {
        const Span kernels{group * shape_.kernels + own, std::min(kKernels, shape_.kernels - own)};
        const char* weights = static_cast<const char*>(buffers[1]) + panels_.panel_at(panels_.set_of(item, group), own);
        Scalar bias[kStrip];
        shape_.read_bias(buffers, kernels.first, kernels.count, bias);
        for (ptrdiff_t y = 0; y < down.count; ++y) {
          const char* cells = scratch + planes_at_ + y * plane_.rows.stride * plane_.pitch;
          unrolled<kKernels>([&](auto k) {
            if (kernels.count == k + 1) convolve_row<k + 1>(cells, weights, bias, across.count, scratch + sums_at_);
          });
          for (ptrdiff_t k = 0; k < kernels.count; ++k) {
            const ptrdiff_t place = shape_.target.at(item, down.first + y, across.first, kernels.first + k);
            results_.store_row(scratch + sums_at_ + k * sums_pitch_, across.count, kernels.first + k,
                               static_cast<char*>(buffers[2]) + place);
          }
        }
      }
    });
  }

 private:
  using Scalar = typename M::Scalar;
  using V = typename M::Sums;

  Band plane_of(ptrdiff_t phase) const {
    Slide across = phase_of(shape_.columns, phase);
    if (across.taps > 1) across.taps = across.span(), across.dilation = 1;
    return {reader_, shape_.source, shape_.rows, across, blocks_.rows.size, blocks_.columns.size, 1};
  }

  void fill_planes(const char* source, Span down, Span across, char* scratch) const {
    char* to = scratch + planes_at_;
    for (ptrdiff_t phase = 0; phase < phases_; ++phase) {
      const Band plane = plane_of(phase);
      for (ptrdiff_t channel = 0; channel < shape_.channels; ++channel, to += plane_.bytes()) {
        plane.fill(source + channel * shape_.source.channel, down, across, 1, to, scratch + spare_at_);
      }
    }
  }

  template <size_t kCount>
  void convolve_row(const char* cells, const char* panel, const Scalar* bias, ptrdiff_t windows, char* to) const {
    constexpr size_t kVectors = kCount > 2 ? 2 : 4;
    const ptrdiff_t channel_step = plane_.bytes(), row_step = plane_.rows.dilation * plane_.pitch;
    const ptrdiff_t column_step = phases_ > 1 ? shape_.channels * channel_step : 4 * shape_.columns.dilation;
    const auto for_all = [](const auto& f) OPSERVE_LAMBDA {
      unrolled<kCount * kVectors>([&](auto i) OPSERVE_LAMBDA { f(i / kVectors, i % kVectors); });
    };
    for (ptrdiff_t first = 0; first < windows; first += kVectors * kLanes) {
      V sums[kCount][kVectors];
      for_all([&](size_t k, size_t v) OPSERVE_LAMBDA { sums[k][v] = splat(bias[k]); });
      const char* weights = panel;
      for (ptrdiff_t y = 0; y < shape_.rows.taps; ++y) {
        for (ptrdiff_t x = 0; x < shape_.columns.taps; ++x) {
          const char* at = cells + 4 * first + y * row_step + x * column_step;
          for (ptrdiff_t channel = 0; channel < shape_.channels; ++channel, at += channel_step, weights += 4 * kCount) {
            for_all([&](size_t k, size_t v) OPSERVE_LAMBDA {
              sums[k][v] =
                  multiply_add(load<V>(at + v * kVectorBytes), splat(load<Scalar>(weights + 4 * k)), sums[k][v]);
            });
          }
        }
      }
      const F32 low = splat(results_.low()), high = splat(results_.high());
      for_all([&](size_t k, size_t v) OPSERVE_LAMBDA {
        if constexpr (std::is_same_v<V, F32>) sums[k][v] = clamp(sums[k][v], low, high);
        store(to + k * sums_pitch_ + 4 * first + v * kVectorBytes, sums[k][v]);
      });
    }
  }

  Convolution shape_;
  Panels<M> panels_;
  CellReader reader_;
  Results results_;
  ptrdiff_t phases_;
  Blocks blocks_;
  Band plane_;
  ptrdiff_t sums_pitch_;
  Room room_;
  size_t sums_at_, spare_at_, planes_at_;
};

const Kernel kernel("convolve_direct", make_typed_method<Direct, WideMultiplier>);

}  // namespace
}  // namespace opserve
