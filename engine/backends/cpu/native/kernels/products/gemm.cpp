// Convolution as a matrix product whose rows are windows. They are read where they lie, and never written out as rows.
#include "kernels/products/band.hpp"
#include "kernels/products/panels.hpp"
#include "kernels/products/results.hpp"
#include "kernels/products/tiles.hpp"

namespace opserve {
namespace {

constexpr ptrdiff_t kMostWindows = 240;      // Of one task.
constexpr ptrdiff_t kBandBytes = 192 << 10;  // With a pass's weights, it stays in the second cache.
constexpr ptrdiff_t kPassBytes = 128 << 10;  // Of a panel, between stores of the accumulators.
constexpr ptrdiff_t kEnoughTasks = 16;
constexpr double kTaskProducts = 8000 * kLanes;  // Fewer do not repay a task.

template <class M>
class Gemm : public Launch {
 public:
  explicit Gemm(const Arguments& arguments)
      : shape_(arguments),
        panels_(shape_, arguments, kNr, kLanes),
        reader_(ElementReader::of<typename M::Element>(arguments)),
        results_(arguments),
        element_bytes_(shape_.channels * reader_.element_bytes),
        blocks_(shape_, element_bytes_, most_windows(), std::max(kBandBytes, 48 * element_bytes_), kMrOf<M>),
        band_(reader_, shape_.source, shape_.rows, shape_.columns, blocks_.rows.size, blocks_.columns.size,
              shape_.channels),
        in_place_(reads_in_place()) {
    const ptrdiff_t blocks = shape_.items * shape_.groups * blocks_.count();
    output_channels_ =
        Cut(shape_.output_channels, divide_up(shape_.output_channels, divide_up(wanted_tasks(), blocks)), kStrip);
    accumulators_at_ = layout_.take(blocks_.rows.size * blocks_.columns.size * kStripBytes);
    totals_at_ = layout_.take(panels_.has_offsets ? kMostWindows * kVectorBytes : 0);
    spare_at_ = layout_.take(in_place_ ? 0 : band_.spare_bytes());
    band_at_ = layout_.take(in_place_ ? 0 : band_.bytes());
  }

  size_t packed_bytes() const { return panels_.bytes(); }
  void pack(const char* weights, char* packed, Workers& workers) const {
    panels_.pack(weights, packed, reader_.zero, workers);
  }

  void run(void* const* buffers, Workers& workers) const override {
    const std::vector<Run> runs = list_runs();
    const size_t tasks = shape_.items * shape_.groups * blocks_.count() * output_channels_.parts;
    workers.for_each_with_scratch(tasks, layout_.bytes, [&](size_t task, char* scratch) {
      Block block{buffers, scratch, runs};
      const Span output_channels = output_channels_.take(task);
      block.across = blocks_.columns.take(task), block.down = blocks_.rows.take(task);
      block.group = task % shape_.groups, block.item = task / shape_.groups;
      find_windows(block);
      if (panels_.has_offsets) total_windows(block);
      for (ptrdiff_t done = 0; done < output_channels.count; done += kStrip) {
        convolve_strip(block, {output_channels.first + done, std::min(kStrip, output_channels.count - done)});
      }
    });
  }

 private:
  using Accumulator = typename M::Scalar;
  static constexpr ptrdiff_t kKcBytes = kPassBytes / kNr;
  static_assert(kMostWindows % kMrOf<M> == 0, "a block is rounded up to whole rows of a tile");

  struct Block {
    Block(void* const* buffers, char* scratch, const std::vector<Run>& runs)
        : buffers(buffers), scratch(scratch), runs(runs) {}

    const char* packed() const { return static_cast<const char*>(buffers[1]); }
    ptrdiff_t size() const { return down.count * across.count; }

    // Gives each window its place in a grid.
    template <class Pointer>
    void lay_out(Pointer* pointers, Pointer first, MatrixStrides strides) const {
      for (ptrdiff_t y = 0; y < down.count; ++y) {
        for (ptrdiff_t x = 0; x < across.count; ++x) *pointers++ = first + y * strides.row + x * strides.column;
      }
    }

    void* const* buffers;
    char* scratch;
    const std::vector<Run>& runs;
    ptrdiff_t item, group;
    Span down, across;
    const char* windows[kMostWindows];
    char* accumulators[kMostWindows];
  };

  double windows() const { return double(shape_.items) * shape_.groups * shape_.rows.outputs * shape_.columns.outputs; }

  // A product with few rows is bound by reading its weights, which takes as long as some more rows would.
  ptrdiff_t wanted_tasks() const {
    const double products = (windows() + 8) * shape_.output_channels * panels_.runs * panels_.run_words;
    return std::clamp<double>(products / kTaskProducts, 1, kEnoughTasks);
  }

  // Every task reads all the weights of its output channels, so it needs many windows to repay that.
  ptrdiff_t most_windows() const {
    const double strips = divide_up(shape_.output_channels, kStrip), share = windows() / wanted_tasks();
    return std::clamp<double>(std::max(share, std::min(share * strips, 96.)), 48, kMostWindows);
  }

  bool reads_in_place() const {
    const auto stays_inside = [](const Slide& slide) {
      return slide.before <= 0 && slide.start(slide.outputs - 1) + slide.span() <= slide.size;
    };
    const Strides& source = shape_.source;
    const bool has_runs = (source.channel == reader_.element_bytes || shape_.channels == 1) &&
                          (panels_.run_taps == 1 || source.column == element_bytes_);
    return reader_.is_plain && has_runs && panels_.run_taps * shape_.channels % M::kDepth == 0 &&
           stays_inside(shape_.rows) && stays_inside(shape_.columns);
  }

  // None is longer than a pass.
  std::vector<Run> list_runs() const {
    const MatrixStrides taps =
        in_place_
            ? MatrixStrides{shape_.rows.dilation * shape_.source.row, shape_.columns.dilation * shape_.source.column}
            : MatrixStrides{band_.rows.dilation * band_.pitch, band_.columns.dilation * element_bytes_};
    const Cut pieces(panels_.run_words * M::kWordBytes, kKcBytes, kCacheLine);
    std::vector<Run> runs;
    for (ptrdiff_t tap = 0; tap < shape_.taps(); tap += panels_.run_taps) {
      const ptrdiff_t offset = tap / shape_.columns.taps * taps.row + tap % shape_.columns.taps * taps.column;
      for (ptrdiff_t at = 0; at < pieces.total; at += pieces.size) {
        runs.push_back({offset + at, std::min(pieces.size, pieces.total - at)});
      }
    }
    return runs;
  }

  void find_windows(Block& block) const {
    const Strides& strides = shape_.source;
    const char* source =
        static_cast<const char*>(block.buffers[0]) + strides.at(block.item, 0, 0, block.group * shape_.channels);
    if (in_place_) {
      source +=
          shape_.rows.start(block.down.first) * strides.row + shape_.columns.start(block.across.first) * strides.column;
      block.lay_out(block.windows, source, {shape_.rows.stride * strides.row, shape_.columns.stride * strides.column});
    } else {
      char* const band = block.scratch + band_at_;
      band_.fill(source, block.down, block.across, shape_.channels, band, block.scratch + spare_at_);
      block.template lay_out<const char*>(block.windows, band,
                                          {band_.rows.stride * band_.pitch, band_.columns.stride * element_bytes_});
    }
  }

  void multiply_panel(const Block& block, const char* panel, size_t vectors, const Accumulator* first_accumulators,
                      ptrdiff_t accumulators_offset) const {
    const Run *const end = block.runs.data() + block.runs.size(), *next = block.runs.data();
    const float low = results_.low(), high = results_.high();
    Tiles tiles{block.size(),       block.windows,       next,  next, panel, first_accumulators,
                block.accumulators, accumulators_offset, false, low,  high};
    while (next != end) {
      ptrdiff_t bytes = 0;
      for (tiles.runs = next; next != end && bytes + next->bytes <= kKcBytes; ++next) bytes += next->bytes;
      tiles.runs_end = next;
      tiles.clamps = next == end && results_.clamps();
      multiply<M>(tiles, vectors);
      tiles.weights += bytes * vectors * kLanes;
      tiles.first_accumulators = nullptr;
    }
  }

  // The sum of each window's elements, which the weights' offsets multiply.
  void total_windows(Block& block) const {
    const Accumulator zeros[kLanes] = {};
    block.lay_out(block.accumulators, block.scratch + totals_at_,
                  {block.across.count * ptrdiff_t{kVectorBytes}, kVectorBytes});
    multiply_panel(block, block.packed() + panels_.ones_at(panels_.set_of(block.item, block.group)), 1, zeros, 0);
  }

  void remove_weight_offsets(const Block& block, Span output_channels) const {
    uint32_t zeros[kStrip] = {};
    for (ptrdiff_t i = 0; i < output_channels.count; ++i) zeros[i] = panels_.zero_of(output_channels.first + i);
    for (ptrdiff_t window = 0; window < block.size(); ++window) {
      const auto total = load<uint32_t>(block.scratch + totals_at_ + window * kVectorBytes);
      char* const accumulators = block.accumulators[window];
      for (ptrdiff_t i = 0; i < output_channels.count; i += kLanes) {
        store(accumulators + 4 * i, load<U32>(accumulators + 4 * i) - total * load<U32>(zeros + i));
      }
    }
  }

  void convolve_strip(Block& block, Span own) const {
    const ptrdiff_t set = panels_.set_of(block.item, block.group);
    const Span output_channels{block.group * shape_.output_channels + own.first, own.count};
    alignas(kCacheLine) Accumulator first_accumulators[kStrip];
    shape_.read_bias(block.buffers, output_channels.first, output_channels.count, first_accumulators);
    if constexpr (Panels<M>::kKeepsOffsets) {
      const char* terms = block.packed() + panels_.terms_at(set, own.first);
      for (ptrdiff_t i = 0; i < own.count; i += kLanes)
        store(first_accumulators + i, load<U32>(first_accumulators + i) + load<U32>(terms + 4 * i));
    }

    const Strides& strides = shape_.target;
    char* const target = static_cast<char*>(block.buffers[2]) +
                         strides.at(block.item, block.down.first, block.across.first, output_channels.first);
    char* const accumulators = block.scratch + accumulators_at_;
    const bool are_results = results_.are_accumulators(own.count);
    const MatrixStrides strips{block.across.count * kStripBytes, kStripBytes};
    block.lay_out(block.accumulators, are_results ? target : accumulators,
                  are_results ? MatrixStrides{strides.row, strides.column} : strips);

    for (ptrdiff_t done = 0; done < own.count; done += kNr) {
      const size_t vectors = divide_up(std::min(kNr, own.count - done), kLanes);
      multiply_panel(block, block.packed() + panels_.panel_at(set, own.first + done), vectors,
                     first_accumulators + done, 4 * done);
    }
    if (panels_.has_offsets) remove_weight_offsets(block, output_channels);
    for (ptrdiff_t y = 0; y < block.down.count && !are_results; ++y) {
      results_.store_strips(accumulators + y * strips.row, block.across.count, output_channels,
                            target + y * strides.row);
    }
  }

  Convolution shape_;
  Panels<M> panels_;
  ElementReader reader_;
  Results results_;
  ptrdiff_t element_bytes_;  // Of all a group's channels.
  Blocks blocks_;
  Band band_;
  bool in_place_;
  Cut output_channels_;
  ScratchLayout layout_;
  size_t accumulators_at_, totals_at_, spare_at_, band_at_;
};

const Kernel kernel("convolve_gemm", make_typed_method<Gemm, ByteMultiplier>);

}  // namespace
}  // namespace opserve
