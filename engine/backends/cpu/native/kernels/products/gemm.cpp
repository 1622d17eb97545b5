// Convolution as a matrix product whose rows are windows. They are read where they lie, and never written out as rows.
#include "kernels/products/addend.hpp"
#include "kernels/products/band.hpp"
#include "kernels/products/panels.hpp"
#include "kernels/products/results.hpp"
#include "kernels/products/tiles.hpp"

namespace opserve {
namespace {

constexpr ptrdiff_t kMostWindows = 240;      // Of one task.
constexpr ptrdiff_t kBandBytes = 192 << 10;  // With a pass's weights, it stays in the second cache.
constexpr ptrdiff_t kEnoughTasks = 16;
constexpr ptrdiff_t kChannelsOfATap = 48;        // These many repay loading and storing the accumulators for each tap.
constexpr double kTaskProducts = 8000 * kLanes;  // Fewer do not repay a task.

template <class M>
class Gemm : public Launch {
 public:
  explicit Gemm(const Arguments& arguments)
      : shape_(arguments),
        panels_(shape_, arguments, kNr, M::kChannels),
        reader_(ElementReader::of<typename M::Element>(arguments)),
        results_(arguments),
        addend_(arguments),
        cores_(arguments),
        element_bytes_(shape_.channels * reader_.element_bytes),
        by_taps_(goes_by_taps()),
        blocks_(shape_, by_taps_ ? 0 : element_bytes_, most_windows(), most_band_bytes(), kMrOf<M>),
        band_(reader_, shape_.source, shape_.rows, shape_.columns, blocks_.rows.size, blocks_.columns.size,
              shape_.channels),
        in_place_(by_taps_ || reads_in_place()),
        uses_scratch_(by_taps_ || panels_.has_offsets ||
                      panels_.runs * panels_.run_words * M::kWordBytes > kKcBytes<M> ||
                      !results_.go_to_target(shape_.output_channels, M::kChannels)) {
    const ptrdiff_t blocks = shape_.items * shape_.groups * blocks_.count();
    output_channels_ =
        Cut(shape_.output_channels, divide_up(shape_.output_channels, divide_up(wanted_tasks(), blocks)), kStrip);
    accumulators_at_ = layout_.take(blocks_.rows.size * blocks_.columns.size * kStripBytes);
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
      block.in_order = cores_.is_on_in_order_core();
      if (!by_taps_) find_windows(block);
      convolve_block(block, output_channels);
    });
  }

 private:
  using Accumulator = typename M::Scalar;
  static constexpr ptrdiff_t kNr = kNrOf<M>;
  static_assert(kMostWindows % kMrOf<M> == 0, "a block is rounded up to whole rows of a tile");

  struct Block {
    Block(void* const* buffers, char* scratch, const std::vector<Run>& runs)
        : buffers(buffers), scratch(scratch), runs(runs) {}

    const char* packed() const { return static_cast<const char*>(buffers[1]); }
    ptrdiff_t size() const { return down.count * across.count; }

    // Gives each window its place in a grid.
    template <class Pointer>
    void lay_out(Pointer* pointers, Pointer first, MatrixStrides strides) const {
      const ptrdiff_t rows = down.count, columns = across.count;
      for (ptrdiff_t y = 0; y < rows; ++y, pointers += columns) {
        ptrdiff_t at = y * strides.row;
        for (ptrdiff_t x = 0; x < columns; ++x, at += strides.column) pointers[x] = first + at;
      }
    }

    void* const* buffers;
    char* scratch;
    const std::vector<Run>& runs;
    ptrdiff_t item, group;
    Span down, across;
    bool in_order;
    const char* windows[kMostWindows];
    char *accumulators[kMostWindows], *targets[kMostWindows];
    uint32_t surpluses[kMostWindows];
  };

  double windows() const { return double(shape_.items) * shape_.groups * shape_.rows.outputs * shape_.columns.outputs; }

  // A product with few rows is bound by reading its weights, which takes as long as some more rows would.
  ptrdiff_t wanted_tasks() const {
    if (!shape_.is_shared_out) return 1;
    const double products = (windows() + 8) * shape_.output_channels * panels_.runs * panels_.run_words;
    return std::clamp<double>(products / kTaskProducts, 1, kEnoughTasks);
  }

  // Every task reads all the weights of its output channels, so it needs many windows to repay that.
  ptrdiff_t most_windows() const {
    const double strips = divide_up(shape_.output_channels, kStrip), share = windows() / wanted_tasks();
    return std::clamp<double>(std::max(share, std::min(share * strips, 96.)), fewest_windows(), kMostWindows);
  }

  // A map of up to 8 × 8 is one block, so that its weights are read only once.
  ptrdiff_t fewest_windows() const { return shape_.rows.outputs * shape_.columns.outputs <= 64 ? 66 : 48; }

  ptrdiff_t most_band_bytes() const {
    const auto fresh = [](const Slide& slide) { return std::min(slide.stride, slide.taps); };
    return std::max(kBandBytes, fewest_windows() * fresh(shape_.rows) * fresh(shape_.columns) * element_bytes_);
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

  // A dilated window is mostly gaps, which a band would copy, and often mostly padding, which it would multiply.
  bool goes_by_taps() const {
    const bool is_dilated = shape_.rows.dilation > 1 || shape_.columns.dilation > 1;
    const bool has_runs = reader_.is_plain && shape_.source.channel == reader_.element_bytes;
    return M::kIsFloat && is_dilated && has_runs && shape_.channels >= kChannelsOfATap;
  }

  // None is longer than a pass.
  std::vector<Run> list_runs() const {
    const MatrixStrides taps =
        in_place_
            ? MatrixStrides{shape_.rows.dilation * shape_.source.row, shape_.columns.dilation * shape_.source.column}
            : MatrixStrides{band_.rows.dilation * band_.pitch, band_.columns.dilation * element_bytes_};
    const Cut pieces(panels_.run_words * M::kWordBytes, kKcBytes<M>, kCacheLine);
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

  // `tiles` says where the first pass starts from, and what the last does with its sums.
  void multiply_panel(const Block& block, Tiles tiles, size_t vectors) const {
    if (by_taps_) return multiply_by_taps(block, tiles, vectors);
    const Run* const end = block.runs.data() + block.runs.size();
    for (const Run* next = block.runs.data(); next != end;) {
      ptrdiff_t bytes = 0;
      for (tiles.runs = next; next != end && bytes + next->bytes <= kKcBytes<M>; ++next) bytes += next->bytes;
      tiles.runs_end = next;
      if (next == end) return multiply<M>(tiles, vectors);
      Tiles unfinished = tiles;
      unfinished.to = tiles.from, unfinished.clamps = false, unfinished.requantization = {};
      multiply<M>(unfinished, vectors);
      tiles.weights += bytes * vectors * M::kChannels;
      tiles.first_accumulators = nullptr, tiles.surpluses = nullptr;
    }
  }

  // Each tap is a pass over the windows that have it inside the source. Passes of no length start and finish the sums.
  void multiply_by_taps(const Block& block, Tiles tiles, size_t vectors) const {
    const Strides& strides = shape_.source;
    const char* source =
        static_cast<const char*>(block.buffers[0]) + strides.at(block.item, 0, 0, block.group * shape_.channels);
    const Run nothing{0, 0};
    tiles.elements = block.accumulators, tiles.runs = &nothing, tiles.runs_end = &nothing + 1;
    Tiles pass = tiles;
    pass.to = tiles.from, pass.clamps = false;
    multiply<M>(pass, vectors);

    const char* elements[kMostWindows];
    char* accumulators[kMostWindows];
    pass.elements = elements, pass.first_accumulators = nullptr;
    pass.from.rows = pass.to.rows = accumulators;
    const Slide &down = shape_.rows, &across = shape_.columns;
    for (ptrdiff_t tap = 0; tap < shape_.taps(); ++tap) {
      const ptrdiff_t top = down.start(block.down.first) + tap / across.taps * down.dilation;
      const ptrdiff_t left = across.start(block.across.first) + tap % across.taps * across.dilation;
      const Inside rows(top, down.stride, block.down.count, down.size),
          columns(left, across.stride, block.across.count, across.size);
      pass.rows = 0;
      for (ptrdiff_t y = rows.begin; y < rows.end; ++y) {
        for (ptrdiff_t x = columns.begin; x < columns.end; ++x, ++pass.rows) {
          elements[pass.rows] =
              source + (top + y * down.stride) * strides.row + (left + x * across.stride) * strides.column;
          accumulators[pass.rows] = block.accumulators[y * block.across.count + x];
        }
      }
      pass.weights = multiply_in_passes<M>(pass, {0, element_bytes_}, vectors);
    }
    tiles.first_accumulators = nullptr;
    multiply<M>(tiles, vectors);
  }

  // For sums that stay `offset` bytes into each window's accumulators.
  Tiles tiles_of(const Block& block, const char* panel, const Accumulator* first, ptrdiff_t offset) const {
    const Places accumulators{uses_scratch_ ? block.accumulators : block.targets, offset};
    return {block.size(), block.windows, nullptr, nullptr, panel, first, accumulators, accumulators, block.in_order};
  }

  // The weights' offset adds itself times the sum of a window's elements. With an offset for each output channel, this
  // notes the sums alone.
  void find_surpluses(Block& block) const {
    const Accumulator zeros[M::kChannels] = {};
    const char* ones = block.packed() + panels_.ones_at(panels_.set_of(block.item, block.group));
    multiply_panel(block, tiles_of(block, ones, zeros, 0), 1);
    const uint32_t factor = panels_.has_one_zero() ? panels_.zero_of(0) : 1;
    for (ptrdiff_t window = 0; window < block.size(); ++window)
      block.surpluses[window] = factor * load<uint32_t>(block.accumulators[window]);
  }

  // Starts each window's accumulators at `first`, less what each output channel's own offset will add to them.
  void start_each_window(const Block& block, const Accumulator* first, Span output_channels) const {
    uint32_t zeros[kStrip] = {};
    for (ptrdiff_t i = 0; i < output_channels.count; ++i) zeros[i] = panels_.zero_of(output_channels.first + i);
    for (ptrdiff_t window = 0; window < block.size(); ++window) {
      char* const accumulators = block.accumulators[window];
      const uint32_t total = block.surpluses[window];
      for (ptrdiff_t i = 0; i < output_channels.count; i += kLanes)
        store(accumulators + 4 * i, load<U32>(first + i) - total * load<U32>(zeros + i));
    }
  }

  void convolve_block(Block& block, Span own) const {
    const Strides& strides = shape_.target;
    char* const target =
        static_cast<char*>(block.buffers[2]) +
        strides.at(block.item, block.down.first, block.across.first, block.group * shape_.output_channels);
    const MatrixStrides strips{block.across.count * kStripBytes, kStripBytes};
    if (uses_scratch_) block.lay_out(block.accumulators, block.scratch + accumulators_at_, strips);
    block.lay_out(block.targets, target, {strides.row, strides.column});
    if (panels_.has_offsets) find_surpluses(block);

    ptrdiff_t in_target = 0;  // Only the last strip can be too ragged to go there.
    for (ptrdiff_t done = 0; done < own.count; done += kStrip) {
      const Span strip{own.first + done, std::min(kStrip, own.count - done)};
      const bool goes_to_target = results_.go_to_target(strip.count, M::kChannels);
      convolve_strip(block, strip, goes_to_target);
      if (goes_to_target) in_target += strip.count;
      for (ptrdiff_t y = 0; y < block.down.count && !goes_to_target; ++y) {
        results_.store_strips(block.accumulators[0] + y * strips.row, block.across.count,
                              {block.group * shape_.output_channels + strip.first, strip.count},
                              target + y * strides.row + strip.first * strides.channel);
      }
    }
    for (ptrdiff_t y = 0; y < block.down.count && in_target; ++y)
      results_.finish_in_target(target + y * strides.row + own.first * strides.channel, block.across.count, in_target);
    addend_.add(block.buffers, block.item, block.down, block.across,
                {block.group * shape_.output_channels + own.first, own.count});
  }

  void convolve_strip(const Block& block, Span own, bool goes_to_target) const {
    const ptrdiff_t set = panels_.set_of(block.item, block.group);
    const Span output_channels{block.group * shape_.output_channels + own.first, own.count};
    const bool starts_apart = panels_.has_offsets && !panels_.has_one_zero();
    alignas(kCacheLine) Accumulator first_accumulators[kStrip];
    shape_.read_bias(block.buffers, output_channels.first, output_channels.count, first_accumulators);
    if constexpr (Panels<M>::kKeepsOffsets) {
      const char* terms = block.packed() + panels_.terms_at(set, own.first);
      for (ptrdiff_t i = 0; i < own.count; i += kLanes)
        store(first_accumulators + i, load<U32>(first_accumulators + i) + load<U32>(terms + 4 * i));
      if (starts_apart) start_each_window(block, first_accumulators, output_channels);
    }

    for (ptrdiff_t done = 0; done < own.count; done += kNr) {
      Tiles tiles = tiles_of(block, block.packed() + panels_.panel_at(set, own.first + done),
                             starts_apart ? nullptr : first_accumulators + done, done * sizeof(Accumulator));
      if (panels_.has_offsets && !starts_apart) tiles.surpluses = block.surpluses;
      tiles.clamps = results_.clamps(), tiles.low = results_.low(), tiles.high = results_.high();
      if (goes_to_target) {
        tiles.to = {block.targets, (own.first + done) * shape_.target.channel};
        tiles.requantization = results_.requantization(output_channels.first + done);
      }
      multiply_panel(block, tiles, divide_up(std::min(kNr, own.count - done), M::kChannels));
    }
  }

  Convolution shape_;
  Panels<M> panels_;
  ElementReader reader_;
  Results results_;
  Addend addend_;
  CoreTypes cores_;
  ptrdiff_t element_bytes_;  // Of all a group's channels.
  bool by_taps_;
  Blocks blocks_;
  Band band_;
  bool in_place_;
  bool uses_scratch_;  // Whether any accumulators are stored before they are results.
  Cut output_channels_;
  ScratchLayout layout_;
  size_t accumulators_at_, spare_at_, band_at_;
};

const Kernel kernel("convolve_gemm", make_method_with<Gemm, OPSERVE_FLOAT_MULTIPLIERS, OPSERVE_BYTE_MULTIPLIERS>);

}  // namespace
}  // namespace opserve
