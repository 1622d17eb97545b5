// Convolution as a matrix product whose rows are windows. They are read where they lie, and never written out as rows.
#include "kernels/products/band.hpp"
#include "kernels/products/panels.hpp"
#include "kernels/products/results.hpp"
#include "kernels/products/tiles.hpp"

namespace opserve {
namespace {

constexpr ptrdiff_t kMostWindows = 240;      // Of one task.
constexpr ptrdiff_t kBandBytes = 192 << 10;  // With a pass's weights, it stays in the second cache.
constexpr ptrdiff_t kPassBytes = 128 << 10;  // Of a panel, between stores of the sums.
constexpr ptrdiff_t kEnoughTasks = 16;
constexpr double kTaskProducts = 8000 * kLanes;  // Fewer do not repay a task.

template <class M>
class Gemm : public Step {
 public:
  explicit Gemm(const Arguments& arguments)
      : shape_(arguments),
        panels_(shape_, arguments, kPanel, kLanes),
        reader_(CellReader::of<typename M::Cell>(arguments)),
        results_(arguments),
        cell_bytes_(shape_.channels * reader_.cell_bytes),
        blocks_(shape_, cell_bytes_, most_windows(), std::max(kBandBytes, 48 * cell_bytes_), kRowsOf<M>),
        band_(reader_, shape_.source, shape_.rows, shape_.columns, blocks_.rows.size, blocks_.columns.size,
              shape_.channels),
        in_place_(reads_in_place()) {
    const ptrdiff_t blocks = shape_.items * shape_.groups * blocks_.count();
    kernels_ = Cut(shape_.kernels, divide_up(shape_.kernels, divide_up(wanted_tasks(), blocks)), kStrip);
    sums_at_ = room_.take(blocks_.rows.size * blocks_.columns.size * kStripBytes);
    totals_at_ = room_.take(panels_.has_offsets ? kMostWindows * kVectorBytes : 0);
    spare_at_ = room_.take(in_place_ ? 0 : band_.spare_bytes());
    band_at_ = room_.take(in_place_ ? 0 : band_.bytes());
  }

  size_t packed_bytes() const { return panels_.bytes(); }
  void pack(const char* weights, char* packed, Workers& workers) const {
    panels_.pack(weights, packed, reader_.zero, workers);
  }

  void run(void* const* buffers, Workers& workers) const override {
    const std::vector<Run> runs = list_runs();
    const size_t tasks = shape_.items * shape_.groups * blocks_.count() * kernels_.parts;
    workers.for_each_with_scratch(tasks, room_.bytes, [&](size_t task, char* scratch) {
      Block block{buffers, scratch, runs};
      const Span kernels = kernels_.take(task);
      block.across = blocks_.columns.take(task), block.down = blocks_.rows.take(task);
      block.group = task % shape_.groups, block.item = task / shape_.groups;
      find_windows(block);
      if (panels_.has_offsets) total_windows(block);
      for (ptrdiff_t done = 0; done < kernels.count; done += kStrip) {
        convolve_strip(block, {kernels.first + done, std::min(kStrip, kernels.count - done)});
      }
    });
  }

 private:
  using Sum = typename M::Scalar;
  static constexpr ptrdiff_t kPassCellBytes = kPassBytes / kPanel;
  static_assert(kMostWindows % kRowsOf<M> == 0, "a block is rounded up to whole rows of a tile");

  struct Block {
    Block(void* const* buffers, char* scratch, const std::vector<Run>& runs)
        : buffers(buffers), scratch(scratch), runs(runs) {}

    const char* packed() const { return static_cast<const char*>(buffers[1]); }
    ptrdiff_t size() const { return down.count * across.count; }

    // Gives each window its place in a grid.
    template <class Pointer>
    void lay_out(Pointer* places, Pointer first, Steps steps) const {
      for (ptrdiff_t y = 0; y < down.count; ++y) {
        for (ptrdiff_t x = 0; x < across.count; ++x) *places++ = first + y * steps.row + x * steps.column;
      }
    }

    void* const* buffers;
    char* scratch;
    const std::vector<Run>& runs;
    ptrdiff_t item, group;
    Span down, across;
    const char* windows[kMostWindows];
    char* sums[kMostWindows];
  };

  double windows() const { return double(shape_.items) * shape_.groups * shape_.rows.outputs * shape_.columns.outputs; }

  // A product with few rows is bound by reading its weights, which takes as long as some more rows would.
  ptrdiff_t wanted_tasks() const {
    const double products = (windows() + 8) * shape_.kernels * panels_.runs * panels_.run_words;
    return std::clamp<double>(products / kTaskProducts, 1, kEnoughTasks);
  }

  // Every task reads all the weights of its kernels, so it needs many windows to repay that.
  ptrdiff_t most_windows() const {
    const double strips = divide_up(shape_.kernels, kStrip), share = windows() / wanted_tasks();
    return std::clamp<double>(std::max(share, std::min(share * strips, 96.)), 48, kMostWindows);
  }

  bool reads_in_place() const {
    const auto stays_inside = [](const Slide& slide) {
      return slide.before <= 0 && slide.start(slide.outputs - 1) + slide.span() <= slide.size;
    };
    const Places& source = shape_.source;
    const bool has_runs = (source.channel == reader_.cell_bytes || shape_.channels == 1) &&
                          (panels_.run_taps == 1 || source.column == cell_bytes_);
    return reader_.is_plain && has_runs && panels_.run_taps * shape_.channels % M::kDepth == 0 &&
           stays_inside(shape_.rows) && stays_inside(shape_.columns);
  }

  // None is longer than a pass.
  std::vector<Run> list_runs() const {
    const Steps taps =
        in_place_ ? Steps{shape_.rows.dilation * shape_.source.row, shape_.columns.dilation * shape_.source.column}
                  : Steps{band_.rows.dilation * band_.pitch, band_.columns.dilation * cell_bytes_};
    const Cut pieces(panels_.run_words * M::kWordBytes, kPassCellBytes, kCacheLine);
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
    const Places& places = shape_.source;
    const char* source =
        static_cast<const char*>(block.buffers[0]) + places.at(block.item, 0, 0, block.group * shape_.channels);
    if (in_place_) {
      source +=
          shape_.rows.start(block.down.first) * places.row + shape_.columns.start(block.across.first) * places.column;
      block.lay_out(block.windows, source, {shape_.rows.stride * places.row, shape_.columns.stride * places.column});
    } else {
      char* const band = block.scratch + band_at_;
      band_.fill(source, block.down, block.across, shape_.channels, band, block.scratch + spare_at_);
      block.template lay_out<const char*>(block.windows, band,
                                          {band_.rows.stride * band_.pitch, band_.columns.stride * cell_bytes_});
    }
  }

  void multiply_panel(const Block& block, const char* panel, size_t vectors, const Sum* first_sums,
                      ptrdiff_t sums_offset) const {
    const Run *const end = block.runs.data() + block.runs.size(), *next = block.runs.data();
    const float low = results_.low(), high = results_.high();
    Tiles tiles{block.size(), block.windows, next, next, panel, first_sums, block.sums, sums_offset, false, low, high};
    while (next != end) {
      ptrdiff_t bytes = 0;
      for (tiles.runs = next; next != end && bytes + next->bytes <= kPassCellBytes; ++next) bytes += next->bytes;
      tiles.runs_end = next;
      tiles.clamps = next == end && results_.clamps();
      multiply<M>(tiles, vectors);
      tiles.weights += bytes * vectors * kLanes;
      tiles.first_sums = nullptr;
    }
  }

  // The sum of each window's cells, which the weights' offsets multiply.
  void total_windows(Block& block) const {
    const Sum zeros[kLanes] = {};
    block.lay_out(block.sums, block.scratch + totals_at_, {block.across.count * ptrdiff_t{kVectorBytes}, kVectorBytes});
    multiply_panel(block, block.packed() + panels_.ones_at(panels_.set_of(block.item, block.group)), 1, zeros, 0);
  }

  void remove_weight_offsets(const Block& block, Span kernels) const {
    uint32_t zeros[kStrip] = {};
    for (ptrdiff_t i = 0; i < kernels.count; ++i) zeros[i] = panels_.zero_of(kernels.first + i);
    for (ptrdiff_t window = 0; window < block.size(); ++window) {
      const auto total = load<uint32_t>(block.scratch + totals_at_ + window * kVectorBytes);
      char* const sums = block.sums[window];
      for (ptrdiff_t i = 0; i < kernels.count; i += kLanes) {
        store(sums + 4 * i, load<U32>(sums + 4 * i) - total * load<U32>(zeros + i));
      }
    }
  }

  void convolve_strip(Block& block, Span own) const {
    const ptrdiff_t set = panels_.set_of(block.item, block.group);
    const Span kernels{block.group * shape_.kernels + own.first, own.count};
    alignas(kCacheLine) Sum first_sums[kStrip];
    shape_.read_bias(block.buffers, kernels.first, kernels.count, first_sums);
    if constexpr (Panels<M>::kKeepsOffsets) {
      const char* terms = block.packed() + panels_.terms_at(set, own.first);
      for (ptrdiff_t i = 0; i < own.count; i += kLanes)
        store(first_sums + i, load<U32>(first_sums + i) + load<U32>(terms + 4 * i));
    }

    const Places& places = shape_.target;
    char* const target = static_cast<char*>(block.buffers[2]) +
                         places.at(block.item, block.down.first, block.across.first, kernels.first);
    char* const sums = block.scratch + sums_at_;
    const bool are_results = results_.are_sums(own.count);
    const Steps strips{block.across.count * kStripBytes, kStripBytes};
    block.lay_out(block.sums, are_results ? target : sums, are_results ? Steps{places.row, places.column} : strips);

    for (ptrdiff_t done = 0; done < own.count; done += kPanel) {
      const size_t vectors = divide_up(std::min(kPanel, own.count - done), kLanes);
      multiply_panel(block, block.packed() + panels_.panel_at(set, own.first + done), vectors, first_sums + done,
                     4 * done);
    }
    if (panels_.has_offsets) remove_weight_offsets(block, kernels);
    for (ptrdiff_t y = 0; y < block.down.count && !are_results; ++y) {
      results_.store_strips(sums + y * strips.row, block.across.count, kernels, target + y * places.row);
    }
  }

  Convolution shape_;
  Panels<M> panels_;
  CellReader reader_;
  Results results_;
  ptrdiff_t cell_bytes_;  // Of all a group's channels.
  Blocks blocks_;
  Band band_;
  bool in_place_;
  Cut kernels_;
  Room room_;
  size_t sums_at_, totals_at_, spare_at_, band_at_;
};

const Kernel kernel("convolve_gemm", make_typed_method<Gemm, ByteMultiplier>);

}  // namespace
}  // namespace opserve
