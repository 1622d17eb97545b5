// One kernel for each channel, with a channel in each lane.
#include "kernels/products/band.hpp"
#include "kernels/products/panels.hpp"
#include "kernels/products/results.hpp"

namespace opserve {
namespace {

constexpr ptrdiff_t kMostWindows = 1024, kBandBytes = 96 << 10;
constexpr ptrdiff_t kAtOnce = 7;  // Windows of a row. The maps of most networks are multiples of it.

// A row of windows. Steps count bytes.
struct Row {
  const char *cells, *weights, *first_sums;
  char* sums;
  ptrdiff_t windows, channels;
  ptrdiff_t rows, columns;  // Of taps.
  ptrdiff_t window_step, row_step, column_step, weight_step, sum_step;
  float low, high;
};

// With kTaps and kStride known, neighbouring windows share the cells that they load.
template <class V, ptrdiff_t kWindows, ptrdiff_t kTaps, ptrdiff_t kStride>
OPSERVE_INLINE void convolve_windows(const Row& row, ptrdiff_t first, ptrdiff_t lanes_at) {
  V sums[kWindows];
  unrolled<kWindows>([&](auto i) OPSERVE_LAMBDA { sums[i] = load<V>(row.first_sums + lanes_at); });
  const char *cells = row.cells + first * row.window_step + lanes_at, *weights = row.weights + lanes_at;
  for (ptrdiff_t y = 0; y < row.rows; ++y, cells += row.row_step) {
    if constexpr (kTaps > 0) {
      V taps[kTaps];
      unrolled<kTaps>([&](auto x) OPSERVE_LAMBDA { taps[x] = load<V>(weights), weights += row.weight_step; });
      const char* at = cells;
      unrolled<(kWindows - 1) * kStride + kTaps>([&](auto cell) OPSERVE_LAMBDA {
        const V value = load<V>(at);
        at += row.column_step;
        unrolled<kTaps>([&](auto x) OPSERVE_LAMBDA {
          constexpr ptrdiff_t kStart = ptrdiff_t{decltype(cell)::value} - ptrdiff_t{decltype(x)::value};
          if constexpr (kStart >= 0 && kStart % kStride == 0 && kStart / kStride < kWindows) {
            sums[kStart / kStride] = multiply_add(value, taps[x], sums[kStart / kStride]);
          }
        });
      });
    } else {
      for (ptrdiff_t x = 0; x < row.columns; ++x, weights += row.weight_step) {
        unrolled<kWindows>([&](auto i) OPSERVE_LAMBDA {
          sums[i] = multiply_add(load<V>(cells + x * row.column_step + i * row.window_step), load<V>(weights), sums[i]);
        });
      }
    }
  }
  char* to = row.sums + first * row.sum_step + lanes_at;
  unrolled<kWindows>([&](auto i) OPSERVE_LAMBDA {
    if constexpr (std::is_same_v<V, F32>) sums[i] = clamp(sums[i], splat(row.low), splat(row.high));
    store(to, sums[i]);
    to += row.sum_step;
  });
}

template <class V, ptrdiff_t kTaps = 0, ptrdiff_t kStride = 0>
void convolve_row(const Row& given) {
  const Row row = given;
  const auto all_channels = [&](auto windows, ptrdiff_t first) OPSERVE_LAMBDA {
    for (ptrdiff_t i = 0; i < row.channels; i += kLanes)
      convolve_windows<V, windows, kTaps, kStride>(row, first, 4 * i);
  };
  if (row.windows < kAtOnce) {
    for (ptrdiff_t x = 0; x < row.windows; ++x) all_channels(std::integral_constant<ptrdiff_t, 1>{}, x);
    return;
  }
  for (ptrdiff_t x = 0; x < row.windows; x += kAtOnce) {
    all_channels(std::integral_constant<ptrdiff_t, kAtOnce>{}, std::min(x, row.windows - kAtOnce));
  }
}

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
        panels_(shape_, arguments, kStrip, kLanes),
        reader_(CellReader::of<typename M::Cell>(arguments)),
        results_(arguments),
        channels_(shape_.kernels, kStrip, kStrip),
        blocks_(shape_, 4 * channels_.size, kMostWindows, kBandBytes, kAtOnce),
        band_(reader_, shape_.source, shape_.rows, shape_.columns, blocks_.rows.size, blocks_.columns.size,
              channels_.size),
        sums_at_(room_.take(blocks_.columns.size * 4 * kStrip)),
        spare_at_(room_.take(band_.spare_bytes())),
        band_at_(room_.take(band_.bytes())) {
    const BandAxis& across = band_.columns;
    const auto is = [&](int taps, int stride) {
      return shape_.columns.taps == taps && across.stride == stride && across.dilation == 1;
    };
    convolve_row_ = is(3, 1)   ? convolve_row<V, 3, 1>
                    : is(3, 2) ? convolve_row<V, 3, 2>
                    : is(5, 1) ? convolve_row<V, 5, 1>
                    : is(5, 2) ? convolve_row<V, 5, 2>
                               : convolve_row<V>;
  }

  size_t packed_bytes() const { return panels_.bytes(); }
  void pack(const char* weights, char* packed, Workers& workers) const { panels_.pack(weights, packed, 0, workers); }

  void run(void* const* buffers, Workers& workers) const override {
    const size_t tasks = shape_.items * blocks_.count() * channels_.parts;
    workers.for_each_with_scratch(tasks, room_.bytes, [&](size_t task, char* scratch) {
      const Span channels = channels_.take(task), across = blocks_.columns.take(task), down = blocks_.rows.take(task);
      const char* source = static_cast<const char*>(buffers[0]) + shape_.source.at(task, 0, 0, channels.first);
      char* target = static_cast<char*>(buffers[2]) + shape_.target.at(task, down.first, across.first, channels.first);
      band_.fill(source, down, across, channels.count, scratch + band_at_, scratch + spare_at_);
      alignas(kCacheLine) typename M::Scalar bias[kStrip];
      shape_.read_bias(buffers, channels.first, channels.count, bias);

      const bool are_results = results_.are_sums(channels.count);
      Row row = describe_row(across.count, channels.count);
      row.cells = scratch + band_at_;
      row.weights = static_cast<const char*>(buffers[1]) + panels_.panel_at(0, channels.first);
      row.first_sums = reinterpret_cast<const char*>(bias);
      row.sum_step = are_results ? shape_.target.column : 4 * kStrip;
      for (ptrdiff_t y = 0; y < down.count; ++y, target += shape_.target.row) {
        row.sums = are_results ? target : scratch + sums_at_;
        convolve_row_(row);
        if (!are_results) results_.store_strips(row.sums, across.count, channels, target);
        row.cells += band_.rows.stride * band_.pitch;
      }
    });
  }

 private:
  using V = typename M::Sums;

  Row describe_row(ptrdiff_t windows, ptrdiff_t channels) const {
    Row row{};
    row.windows = windows, row.channels = channels;
    row.rows = shape_.rows.taps, row.columns = shape_.columns.taps;
    row.window_step = band_.columns.stride * 4 * channels;
    row.row_step = band_.rows.dilation * band_.pitch;
    row.column_step = band_.columns.dilation * 4 * channels;
    row.weight_step = 4 * round_up(channels, kLanes);
    row.low = results_.low(), row.high = results_.high();
    return row;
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
  void (*convolve_row_)(const Row&);
};

const Kernel kernel("convolve_depthwise", make_typed_method<Depthwise, WideMultiplier>);

}  // namespace
}  // namespace opserve
