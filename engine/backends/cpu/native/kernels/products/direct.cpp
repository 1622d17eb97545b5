// Convolution with a column in each lane. It suits planes with too few output channels to fill a vector.
#include "kernels/products/band.hpp"
#include "kernels/products/panels.hpp"
#include "kernels/products/results.hpp"

namespace opserve {
namespace {

constexpr ptrdiff_t kMostWindows = 8192, kBandBytes = 128 << 10;
constexpr ptrdiff_t kDirectNr = 4;  // At once.

// Windows in neighbouring lanes need neighbouring elements. So with a stride, each tap of a row gets a plane of its
// own.
ptrdiff_t phases_of(const Slide& across) { return across.stride == 1 && across.span() <= 256 ? 1 : across.taps; }

Slide phase_of(Slide across, ptrdiff_t phase) {
  if (phases_of(across) > 1) across.taps = 1, across.before -= phase * across.dilation;
  return across;
}

template <class M>
class Direct : public Launch {
 public:
  explicit Direct(const Arguments& arguments)
      : shape_(arguments),
        panels_(shape_, arguments, kDirectNr, 1),
        reader_(ElementReader::of<typename M::Element>(arguments)),
        results_(arguments),
        phases_(phases_of(shape_.columns)),
        blocks_(shape_, kOne * shape_.channels * phases_, kMostWindows, kBandBytes, M::kChannels),
        plane_(plane_of(0)),
        accumulators_pitch_(4 * (round_up(blocks_.columns.size, kStrip) + kStrip)),
        accumulators_at_(layout_.take(kDirectNr * accumulators_pitch_)),
        spare_at_(layout_.take(plane_.spare_bytes())),
        planes_at_(layout_.take(shape_.channels * phases_ * plane_.bytes())) {}

  size_t packed_bytes() const { return panels_.bytes(); }
  void pack(const char* weights, char* packed, Workers& workers) const { panels_.pack(weights, packed, 0, workers); }

  void run(void* const* buffers, Workers& workers) const override {
    const size_t tasks = shape_.items * shape_.groups * blocks_.count();
    workers.for_each_with_scratch(tasks, layout_.bytes, [&](size_t task, char* scratch) {
      const Span across = blocks_.columns.take(task), down = blocks_.rows.take(task);
      const ptrdiff_t group = task % shape_.groups, item = task / shape_.groups;
      const char* source = static_cast<const char*>(buffers[0]) + shape_.source.at(item, 0, 0, group * shape_.channels);
      fill_planes(source, down, across, scratch);
      for (ptrdiff_t own = 0; own < shape_.output_channels; own += kDirectNr) {
        const Span output_channels{group * shape_.output_channels + own,
                                   std::min(kDirectNr, shape_.output_channels - own)};
        const char* weights = static_cast<const char*>(buffers[1]) + panels_.panel_at(panels_.set_of(item, group), own);
        Scalar bias[kStrip];
        shape_.read_bias(buffers, output_channels.first, output_channels.count, bias);
        for (ptrdiff_t y = 0; y < down.count; ++y) {
          const char* elements = scratch + planes_at_ + y * plane_.rows.stride * plane_.pitch;
          unrolled<kDirectNr>([&](auto k) {
            if (output_channels.count != k + 1) return;
            if (shape_.taps() * shape_.channels > kPassTerms) {
              convolve_row<k + 1, M::kIsFloat>(elements, weights, bias, across.count, scratch + accumulators_at_);
            } else {
              convolve_row<k + 1, false>(elements, weights, bias, across.count, scratch + accumulators_at_);
            }
          });
          for (ptrdiff_t k = 0; k < output_channels.count; ++k) {
            const ptrdiff_t place = shape_.target.at(item, down.first + y, across.first, output_channels.first + k);
            results_.store_row(scratch + accumulators_at_ + k * accumulators_pitch_, across.count,
                               output_channels.first + k, static_cast<char*>(buffers[2]) + place);
          }
        }
      }
    });
  }

 private:
  using Scalar = typename M::Scalar;
  using V = typename M::Accumulators;
  static constexpr ptrdiff_t kOne = sizeof(Scalar);  // Elements and weights have that size too.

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

  template <size_t kCount, bool kInPasses>
  void convolve_row(const char* elements, const char* panel, const Scalar* bias, ptrdiff_t windows, char* to) const {
    constexpr size_t kVectors = kCount > 2 ? 2 : 4;
    const ptrdiff_t channel_step = plane_.bytes(), row_step = plane_.rows.dilation * plane_.pitch;
    const ptrdiff_t column_step = phases_ > 1 ? shape_.channels * channel_step : kOne * shape_.columns.dilation;
    const float low = results_.low(), high = results_.high();
    const auto for_all = [](const auto& f) OPSERVE_LAMBDA {
      unrolled<kCount * kVectors>([&](auto i) OPSERVE_LAMBDA { f(i / kVectors, i % kVectors); });
    };
    for (ptrdiff_t first = 0; first < windows; first += kVectors * M::kChannels) {
      V accumulators[kCount][kVectors], totals[kCount][kVectors] = {};
      size_t terms = 0;
      for_all([&](size_t k, size_t v) OPSERVE_LAMBDA { accumulators[k][v] = splat(bias[k]); });
      const char* weights = panel;
      for (ptrdiff_t y = 0; y < shape_.rows.taps; ++y) {
        for (ptrdiff_t x = 0; x < shape_.columns.taps; ++x) {
          const char* at = elements + kOne * first + y * row_step + x * column_step;
          for (ptrdiff_t channel = 0; channel < shape_.channels;
               ++channel, at += channel_step, weights += kOne * kCount) {
            for_all([&](size_t k, size_t v) OPSERVE_LAMBDA {
              accumulators[k][v] = multiply_add(load<V>(at + v * kVectorBytes), splat(load<Scalar>(weights + kOne * k)),
                                                accumulators[k][v]);
            });
            if (kInPasses && ++terms % kPassTerms == 0)
              for_all([&](size_t k, size_t v)
                          OPSERVE_LAMBDA { totals[k][v] += accumulators[k][v], accumulators[k][v] = V{}; });
          }
        }
      }
      for_all([&](size_t k, size_t v) OPSERVE_LAMBDA {
        if constexpr (kInPasses) accumulators[k][v] += totals[k][v];
        if constexpr (M::kIsFloat)
          accumulators[k][v] = clamp(accumulators[k][v], splat(Scalar(low)), splat(Scalar(high)));
        store(to + k * accumulators_pitch_ + kOne * first + v * kVectorBytes, accumulators[k][v]);
      });
    }
  }

  Convolution shape_;
  Panels<M> panels_;
  ElementReader reader_;
  Results results_;
  ptrdiff_t phases_;
  Blocks blocks_;
  Band plane_;
  ptrdiff_t accumulators_pitch_;
  ScratchLayout layout_;
  size_t accumulators_at_, spare_at_, planes_at_;
};

const Kernel kernel("convolve_direct", make_method_with<Direct, OPSERVE_FLOAT_MULTIPLIERS, WideMultiplier>);

}  // namespace
}  // namespace opserve
