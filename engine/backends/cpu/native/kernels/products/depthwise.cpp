// One kernel for each channel, with a channel in each lane.
#include "kernels/products/band.hpp"
#include "kernels/products/depthwise_row.hpp"
#include "kernels/products/panels.hpp"
#include "kernels/products/results.hpp"

namespace opserve {
namespace {

constexpr ptrdiff_t kMostWindows = 1024, kBandBytes = 96 << 10;

// Seen as one group, whose kernels each read a channel of their own.
Convolution as_one_group(Convolution shape) {
  std::swap(shape.groups, shape.kernels);
  return shape;
}

template <class M>
class Depthwise : public Step {
 public:
  explicit Depthwise(const Arguments& arguments)
      : shape_(as_one_group(Convolution(arguments))),
        panels_(shape_, arguments, kStrip, M::kChannels),
        reader_(CellReader::of<typename M::Cell>(arguments)),
        results_(arguments),
        channels_(shape_.kernels, kStrip, kStrip),
        blocks_(shape_, reader_.cell_bytes * channels_.size, most_windows(), kBandBytes, kAtOnce),
        band_(reader_, shape_.source, shape_.rows, shape_.columns, blocks_.rows.size, blocks_.columns.size,
              channels_.size),
        sums_at_(room_.take(blocks_.columns.size * kStripBytes)),
        spare_at_(room_.take(band_.spare_bytes())),
        band_at_(room_.take(band_.bytes())) {}

  size_t packed_bytes() const { return panels_.bytes(); }
  void pack(const char* weights, char* packed, Workers& workers) const { panels_.pack(weights, packed, 0, workers); }

  void run(void* const* buffers, Workers& workers) const override {
    const size_t tasks = shape_.items * blocks_.count() * channels_.parts;
    workers.for_each_with_scratch(tasks, room_.bytes, [&](size_t task, char* scratch) {
      const Span channels = channels_.take(task), across = blocks_.columns.take(task), down = blocks_.rows.take(task);
      const char* source = static_cast<const char*>(buffers[0]) + shape_.source.at(task, 0, 0, channels.first);
      char* target = static_cast<char*>(buffers[2]) + shape_.target.at(task, down.first, across.first, channels.first);
      const Cells cells = reads_in_place(task, down, channels.count)
                              ? Cells{source,
                                      part_of(shape_.rows, down),
                                      part_of(shape_.columns, across),
                                      {shape_.source.row, shape_.source.column}}
                              : copy_to_band(source, down, across, channels.count, scratch);
      convolve_block(buffers, cells, channels, target, scratch + sums_at_);
    });
  }

 private:
  // A small map is cut by rows too, as the layers around it are, so that each thread finds its part in its own cache.
  ptrdiff_t most_windows() const {
    return std::clamp<ptrdiff_t>(divide_up(shape_.rows.outputs, 2) * shape_.columns.outputs, 32, kMostWindows);
  }

  // What a block's windows slide over.
  struct Cells {
    const char* first;
    Slide down, across;
    Steps steps;
  };

  static Slide part_of(Slide slide, Span outputs) {
    slide.before -= outputs.first * slide.stride, slide.outputs = outputs.count;
    return slide;
  }

  // A last vector that is not full runs on into the next cell, which the source's last row lacks.
  bool reads_in_place(ptrdiff_t item, Span down, ptrdiff_t channels) const {
    const Slide& rows = shape_.rows;
    if (!reader_.is_plain || shape_.source.channel != reader_.cell_bytes) return false;
    const bool is_last = item + 1 == shape_.items && rows.start(down.first + down.count - 1) + rows.span() >= rows.size;
    return channels % M::kChannels == 0 || (!is_last && shape_.source.row >= M::kChannels * reader_.cell_bytes);
  }

  Cells copy_to_band(const char* source, Span down, Span across, ptrdiff_t channels, char* scratch) const {
    band_.fill(source, down, across, channels, scratch + band_at_, scratch + spare_at_);
    const auto within = [](const BandAxis& axis, ptrdiff_t outputs) {
      return Slide{axis.cells(outputs), outputs, axis.slide.taps, axis.stride, 0, 0, axis.dilation};
    };
    return {scratch + band_at_,
            within(band_.rows, down.count),
            within(band_.columns, across.count),
            {band_.pitch, channels * reader_.cell_bytes}};
  }

  static auto loop_for(const Slide& across) {
    const auto is = [&](int taps, int stride) {
      return across.taps == taps && across.stride == stride && across.dilation == 1;
    };
    return is(3, 1)   ? convolve_row<M, 3, 1>
           : is(3, 2) ? convolve_row<M, 3, 2>
           : is(5, 1) ? convolve_row<M, 5, 1>
           : is(5, 2) ? convolve_row<M, 5, 2>
                      : convolve_row<M>;
  }

  void convolve_block(void* const* buffers, const Cells& cells, Span channels, char* target, char* sums) const {
    alignas(kCacheLine) int32_t bias[kStrip];  // Or the bits of floats.
    shape_.read_bias(buffers, channels.first, channels.count, bias);
    const char* weights = static_cast<const char*>(buffers[1]) + panels_.panel_at(0, channels.first);
    const bool are_results = results_.are_sums(channels.count) && channels.count % M::kChannels == 0;
    const auto loop = loop_for(cells.across);

    DepthwiseRow row{};
    row.first_sums = reinterpret_cast<const char*>(bias);
    row.channels = channels.count, row.across = cells.across;
    row.row_step = cells.down.dilation * cells.steps.row, row.cell_step = cells.steps.column;
    row.weight_step = round_up(channels.count, M::kChannels) * sizeof(typename M::Weight);
    row.sum_step = are_results ? shape_.target.column : kStripBytes;
    row.offset = reader_.offset, row.clamps = results_.clamps(), row.low = results_.low(), row.high = results_.high();
    for (ptrdiff_t y = 0; y < cells.down.outputs; ++y, target += shape_.target.row) {
      const Inside taps(cells.down.start(y), cells.down.dilation, cells.down.taps, cells.down.size);
      row.tap_rows = taps.end - taps.begin;
      row.cells = cells.first + (row.tap_rows ? cells.down.start(y) * cells.steps.row + taps.begin * row.row_step : 0);
      row.weights = weights + taps.begin * cells.across.taps * row.weight_step;
      row.sums = are_results ? target : sums;
      loop(row);
      if (!are_results) results_.store_strips(sums, cells.across.outputs, channels, target);
    }
  }

  Convolution shape_;
  Panels<M> panels_;
  CellReader reader_;
  Results results_;
  Cut channels_;
  Blocks blocks_;
  Band band_;
  Room room_;
  size_t sums_at_, spare_at_, band_at_;
};

const Kernel kernel("convolve_depthwise", [](const Arguments& arguments) {
  if (!arguments.has("factors")) return make_method<Depthwise<LaneMultiplier<float>>>(arguments);
  return with_type<uint8_t, int8_t>(arguments.text("source_dtype"), [&](auto cell) {
    return make_method<Depthwise<LaneMultiplier<decltype(cell)>>>(arguments);
  });
});

}  // namespace
}  // namespace opserve
