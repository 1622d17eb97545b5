// One output channel for each channel, with a channel in each lane.
#include "kernels/products/band.hpp"
#include "kernels/products/depthwise_row.hpp"
#include "kernels/products/panels.hpp"
#include "kernels/products/results.hpp"

namespace opserve {
namespace {

constexpr ptrdiff_t kMostWindows = 1024, kBandBytes = 96 << 10;

// Seen as one group, whose output channels each read a channel of their own.
Convolution as_one_group(Convolution shape) {
  std::swap(shape.groups, shape.output_channels);
  return shape;
}

// The same weights, with a window's rows taken for channels and its columns for rows. A word then runs down a column.
Convolution by_columns(Convolution shape) {
  shape.channels = shape.rows.taps, shape.weights.channel = shape.weights.row;
  shape.rows = shape.columns, shape.weights.row = shape.weights.column;
  shape.columns.taps = 1;
  return shape;
}

template <class M>
class Depthwise : public Launch {
 public:
  explicit Depthwise(const Arguments& arguments)
      : shape_(as_one_group(Convolution(arguments))),
        panels_(M::kKeepsOffsets ? by_columns(shape_) : shape_, arguments, kStrip, M::kChannels),
        reader_(ElementReader::of<typename M::Element>(arguments)),
        results_(arguments),
        channels_(shape_.output_channels, kStrip, kStrip),
        blocks_(shape_, reader_.element_bytes * channels_.size, most_windows(), kBandBytes, kAtOnce),
        band_(reader_, shape_.source, shape_.rows, shape_.columns, blocks_.rows.size, blocks_.columns.size,
              channels_.size),
        accumulators_at_(layout_.take(blocks_.columns.size * kStripBytes)),
        spare_at_(layout_.take(band_.spare_bytes())),
        band_at_(layout_.take(band_.bytes())) {}

  size_t packed_bytes() const { return panels_.bytes(); }
  void pack(const char* weights, char* packed, Workers& workers) const {
    const int signed_zero = std::is_signed_v<typename M::Element> ? reader_.offset : reader_.offset - 128;
    panels_.pack(weights, packed, signed_zero, workers);
  }

  void run(void* const* buffers, Workers& workers) const override {
    const size_t tasks = shape_.items * blocks_.count() * channels_.parts;
    workers.for_each_with_scratch(tasks, layout_.bytes, [&](size_t task, char* scratch) {
      const Span channels = channels_.take(task), across = blocks_.columns.take(task), down = blocks_.rows.take(task);
      const char* source = static_cast<const char*>(buffers[0]) + shape_.source.at(task, 0, 0, channels.first);
      char* target = static_cast<char*>(buffers[2]) + shape_.target.at(task, down.first, across.first, channels.first);
      const Elements elements = reads_in_place(task, down, channels.count)
                                    ? Elements{source,
                                               part_of(shape_.rows, down),
                                               part_of(shape_.columns, across),
                                               {shape_.source.row, shape_.source.column}}
                                    : copy_to_band(source, down, across, channels.count, scratch);
      convolve_block(buffers, elements, channels, target, scratch + accumulators_at_);
    });
  }

 private:
  // A small map is cut by rows too, as the layers around it are, so that each thread finds its part in its own cache.
  ptrdiff_t most_windows() const {
    return std::clamp<ptrdiff_t>(divide_up(shape_.rows.outputs, 2) * shape_.columns.outputs, 32, kMostWindows);
  }

  // What a block's windows slide over.
  struct Elements {
    const char* first;
    Slide down, across;
    MatrixStrides steps;
  };

  static Slide part_of(Slide slide, Span outputs) {
    slide.before -= outputs.first * slide.stride, slide.outputs = outputs.count;
    return slide;
  }

  // A last vector that is not full runs on into the next element, which the source's last row lacks.
  bool reads_in_place(ptrdiff_t item, Span down, ptrdiff_t channels) const {
    const Slide& rows = shape_.rows;
    if (!reader_.is_plain || shape_.source.channel != reader_.element_bytes) return false;
    const bool is_last = item + 1 == shape_.items && rows.start(down.first + down.count - 1) + rows.span() >= rows.size;
    return channels % M::kChannels == 0 || (!is_last && shape_.source.row >= M::kChannels * reader_.element_bytes);
  }

  Elements copy_to_band(const char* source, Span down, Span across, ptrdiff_t channels, char* scratch) const {
    band_.fill(source, down, across, channels, scratch + band_at_, scratch + spare_at_);
    const auto within = [](const BandAxis& axis, ptrdiff_t outputs) {
      return Slide{axis.elements(outputs), outputs, axis.slide.taps, axis.stride, 0, 0, axis.dilation};
    };
    return {scratch + band_at_,
            within(band_.rows, down.count),
            within(band_.columns, across.count),
            {band_.pitch, channels * reader_.element_bytes}};
  }

  auto loop_for(const Slide& across) const -> void (*)(const DepthwiseRow&) {
    if constexpr (M::kIsFloat) {
      if (shape_.taps() > kPassTerms) return convolve_row_in_passes<M>;
    }
    const auto is = [&](int taps, int stride) {
      const ptrdiff_t overhang = std::max(across.before, across.start(across.outputs - 1) + taps - across.size);
      return across.taps == taps && across.stride == stride && across.dilation == 1 && overhang <= taps / 2;
    };
    if (is(3, 1)) return convolve_row<M, 3, 1>;
    if (is(3, 2)) return convolve_row<M, 3, 2>;
    if (is(5, 1)) return convolve_row<M, 5, 1>;
    if constexpr (!M::kKeepsOffsets) {
      if (!is(5, 2)) return convolve_row<M>;
    }
    return convolve_row<M, 5, 2>;
  }

  void convolve_block(void* const* buffers, const Elements& elements, Span channels, char* target,
                      char* accumulators) const {
    const auto* packed = static_cast<const char*>(buffers[1]);
    alignas(kCacheLine) typename M::Scalar bias[kStrip];
    alignas(kCacheLine) char padding[kStrip];
    shape_.read_bias(buffers, channels.first, channels.count, bias);
    if constexpr (M::kKeepsOffsets) {
      for (ptrdiff_t i = 0; i < channels.count; i += kLanes)
        store(bias + i, load<U32>(bias + i) + load<U32>(packed + panels_.terms_at(0, channels.first + i)));
      std::memset(padding, reader_.offset, sizeof padding);
    }
    const bool goes_to_target = results_.go_to_target(channels.count, M::kChannels);
    const auto loop = loop_for(elements.across);

    DepthwiseRow row{};
    row.weights = packed + panels_.panel_at(0, channels.first);
    row.first_accumulators = reinterpret_cast<const char*>(bias), row.padding = padding;
    row.channels = channels.count, row.across = elements.across;
    row.row_step = elements.down.dilation * elements.steps.row, row.element_step = elements.steps.column;
    row.weight_step = round_up(channels.count, M::kChannels) * sizeof(typename M::Weight);
    row.sum_step = goes_to_target ? shape_.target.column : kStripBytes;
    row.offset = reader_.offset, row.clamps = results_.clamps(), row.low = results_.low(), row.high = results_.high();
    if (goes_to_target) row.requantization = results_.requantization(channels.first);
    for (ptrdiff_t y = 0; y < elements.down.outputs; ++y, target += shape_.target.row) {
      const Inside taps(elements.down.start(y), elements.down.dilation, elements.down.taps, elements.down.size);
      row.first_tap_row = taps.begin, row.tap_rows = taps.end - taps.begin;
      row.elements =
          elements.first + (row.tap_rows ? elements.down.start(y) * elements.steps.row + taps.begin * row.row_step : 0);
      row.accumulators = goes_to_target ? target : accumulators;
      loop(row);
      if (goes_to_target) {
        results_.finish_in_target(target, elements.across.outputs, channels.count);
      } else {
        results_.store_strips(accumulators, elements.across.outputs, channels, target);
      }
    }
  }

  Convolution shape_;
  Panels<M> panels_;
  ElementReader reader_;
  Results results_;
  Cut channels_;
  Blocks blocks_;
  Band band_;
  ScratchLayout layout_;
  size_t accumulators_at_, spare_at_, band_at_;
};

const Kernel kernel("convolve_depthwise", [](const Arguments& arguments) {
  const std::string& multiplier = arguments.text("multiplier");
  if (multiplier == FloatMultiplier::kName) return make_method<Depthwise<FloatLanes<float>>>(arguments);
#ifdef OPSERVE_F16
  if (multiplier == HalfMultiplier::kName) return make_method<Depthwise<FloatLanes<float16_t>>>(arguments);
#endif
  return with_type<uint8_t, int8_t>(arguments.text("source_dtype"), [&](auto element) {
#ifdef OPSERVE_NEON
    if (multiplier != WideMultiplier::kName) return make_method<Depthwise<ByteLanes<decltype(element)>>>(arguments);
#endif
    return make_method<Depthwise<WidenedLanes<decltype(element)>>>(arguments);
  });
});

}  // namespace
}  // namespace opserve
