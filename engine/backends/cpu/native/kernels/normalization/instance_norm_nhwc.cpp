// Instance normalization with channels last, with no transposition: lanes run along the channels.
//
// An item is a matrix with a row per pixel. Few channels would leave lanes idle, so several pixels are folded
// into one row, and their columns are merged afterwards. Many channels are cut into panels that fit the stack.
#include <numeric>

#include "kernels/normalization/instance_norm.hpp"

namespace opserve {
namespace {

constexpr size_t kPanel = 256;

// The moments of each column of a panel, by the method of moments.hpp. All columns have the same count.
struct Columns {
  size_t width;
  double count;
  double mean[kPanel], squares[kPanel];

  Moments column(size_t c) const { return {count, mean[c], squares[c]}; }

  template <class Column>
  OPSERVE_INLINE void merge(double other_count, const Column& other) {
    const double share = other_count / (count + other_count), weight = count * share;
    for (size_t c = 0; c < width; ++c) {
      const auto [other_mean, other_squares] = other(c);
      const double delta = other_mean - mean[c];
      squares[c] += other_squares + delta * delta * weight;
      mean[c] += delta * share;
    }
    count += other_count;
  }

  void merge(const Columns& other) {
    merge(other.count, [&](size_t c) { return std::pair(other.mean[c], other.squares[c]); });
  }
};

// Covers `width` columns with body(first column, count of vectors as a constant). The last vector may overlap.
template <size_t kStep, class Body>
OPSERVE_INLINE void for_each_strip(size_t width, const Body& body) {
  size_t c = 0;
  for (; c + 4 * kStep <= width; c += 4 * kStep) body(c, std::integral_constant<int, 4>{});
  for (; c < width; c += kStep) body(std::min(c, width - kStep), std::integral_constant<int, 1>{});
}

// Sums d and d² down each column, where d is the distance from the column's pivot. Unless kCentered, all are 0.
template <bool kCentered, class Real, class T>
void sum_columns(const T* in, size_t rows, size_t stride, size_t width, const Real* pivots, Real* sums, Real* squares) {
  using V = Vec<Real>;
  constexpr size_t kStep = kLanesOf<Real>;
  const auto sum_strip = [&](size_t c, auto vectors, const auto& read) {
    V center[vectors()], sum[vectors()] = {}, square[vectors()] = {};
    for (int i = 0; i < vectors; ++i) center[i] = load<V>(pivots + c + i * kStep);
    for (size_t row = 0; row < rows; ++row) {
      const T* from = in + row * stride + c;
      prefetch_span<vectors() * kStep * sizeof(T)>(from, stream_ahead(16 * stride * sizeof(T)));
      for (int i = 0; i < vectors; ++i) {
        const V distance = read(from + i * kStep) - (kCentered ? center[i] : V{});
        sum[i] += distance;
        square[i] = multiply_add(distance, distance, square[i]);
      }
    }
    for (int i = 0; i < vectors; ++i) store(sums + c + i * kStep, sum[i]), store(squares + c + i * kStep, square[i]);
  };
  if (width < kStep) {
    return sum_strip(0, std::integral_constant<int, 1>{},
                     [&](const T* at) { return load_first<Real>(at, width, V{}); });
  }
  for_each_strip<kStep>(
      width, [&](size_t c, auto vectors) { sum_strip(c, vectors, [](const T* at) { return load_as<Real>(at); }); });
}

template <class Real, class T>
Columns measure_columns(const T* in, size_t rows, size_t stride, size_t width) {
  constexpr size_t kFirstBlock = 16, kBlock = std::is_same_v<T, Half> ? 256 : 64;
  alignas(64) Real pivots[kPanel] = {}, sums[kPanel], squares[kPanel];
  Columns columns{width, 0, {}, {}};

  size_t length = std::min(rows, kFirstBlock);
  sum_columns<false>(in, length, stride, width, pivots, sums, squares);
  for (size_t c = 0; c < width; ++c) pivots[c] = sums[c] / length;

  bool centered = true;
  for (size_t row = 0; row < rows; row += length, length = std::min({rows - row, kBlock, 4 * row})) {
    (centered ? sum_columns<true, Real, T> : sum_columns<false, Real, T>)(in + row * stride, length, stride, width,
                                                                          pivots, sums, squares);
    const double reciprocal = 1.0 / length;
    columns.merge(length, [&](size_t c) {
      const double shift = sums[c] * reciprocal;
      return std::pair(pivots[c] + shift, squares[c] - sums[c] * shift);
    });
    size_t near_zero = 0;
    for (size_t c = 0; c < width; ++c) near_zero += is_near_zero<T>(columns.column(c));
    centered = near_zero < width;
    for (size_t c = 0; c < width; ++c) pivots[c] = centered ? columns.mean[c] : 0;
  }
  return columns;
}

struct ColumnNormalizations {
  alignas(64) float center[kPanel], scale[kPanel], shift[kPanel];
};

template <bool kCentered, class T>
void normalize_rows(const T* in, T* out, size_t rows, size_t stride, size_t width, const ColumnNormalizations& by) {
  if (width < kLanes) {
    const F32 center = load_first<float>(by.center, width, F32{}), scale = load_first<float>(by.scale, width, F32{}),
              shift = load_first<float>(by.shift, width, F32{});
    for (size_t at = 0; at < rows * stride; at += stride) {
      store_first(out + at, width, multiply_add(load_first<float>(in + at, width, center) - center, scale, shift));
    }
    return;
  }
  // A few rows at a time: enough to repay loading a strip's parameters, too few to break up the stream.
  constexpr size_t kRows = 8;
  for (size_t first = 0; first < rows; first += kRows) {
    const size_t end = std::min(rows, first + kRows) * stride;
    for_each_strip<kLanes>(width, [&](size_t c, auto vectors) {
      F32 center[vectors()], scale[vectors()], shift[vectors()], results[vectors()];
      for (int i = 0; i < vectors; ++i) {
        center[i] = load<F32>(by.center + c + i * kLanes);
        scale[i] = load<F32>(by.scale + c + i * kLanes);
        shift[i] = load<F32>(by.shift + c + i * kLanes);
      }
      for (size_t at = first * stride + c; at < end; at += stride) {
        prefetch_span<vectors() * kLanes * sizeof(T)>(in + at, stream_ahead(kRows * stride * sizeof(T)));
        prefetch_span<vectors() * kLanes * sizeof(T), true>(out + at, stream_ahead(kRows * stride * sizeof(T)));
        for (int i = 0; i < vectors; ++i) {
          results[i] =
              multiply_add(load_f32(in + at + i * kLanes) - (kCentered ? center[i] : F32{}), scale[i], shift[i]);
        }
        for (int i = 0; i < vectors; ++i) store_f32(out + at + i * kLanes, results[i]);
      }
    });
  }
}

template <class T>
class ChannelsLast final : public InstanceNorm {
 public:
  explicit ChannelsLast(const Arguments& arguments)
      : InstanceNorm(arguments),
        fold_(pixels_per_row()),
        rows_(pixels_ / fold_),
        stride_(channels_ * fold_),
        grain_(std::max<size_t>(256, kTaskBytes / sizeof(T) / std::min(stride_, kPanel))) {}

  void run(void* const* buffers, Workers& workers) const override {
    const size_t panels = divide_up(channels_, kPanel), panel_bytes = pixels_ * std::min(channels_, kPanel) * sizeof(T);
    for_each_group(workers, items_ * panels, panel_bytes, [&](size_t group, Workers& helpers) {
      normalize_panel(buffers, group / panels, group % panels * kPanel, helpers);
    });
  }

 private:
  // As many pixels as fill whole quads, or else whole vectors, or else what a panel has room for.
  size_t pixels_per_row() const {
    const size_t most = std::max<size_t>(1, std::min(kPanel / channels_, pixels_ / 16));
    for (size_t lanes : {kQuad, kLanes}) {
      if (const size_t fold = lanes / std::gcd(lanes, channels_); fold <= most) return fold;
    }
    return most;
  }

  void normalize_panel(void* const* buffers, size_t item, size_t first_channel, Workers& workers) const {
    const size_t channels = std::min(kPanel, channels_ - first_channel), width = channels * fold_;
    const T* in = static_cast<const T*>(buffers[0]) + item * pixels_ * channels_ + first_channel;
    T* out = static_cast<T*>(buffers[3]) + item * pixels_ * channels_ + first_channel;

    Moments moments[kPanel];
    measure<float>(in, channels, moments, workers);
    if (std::any_of(moments, moments + channels, [&](const Moments& m) { return needs_double(m); })) {
      measure<double>(in, channels, moments, workers);
    }
    ColumnNormalizations by;
    for (size_t channel = 0; channel < channels; ++channel) {
      const auto [center, scale, shift] = normalization<T>(moments[channel], buffers, first_channel + channel);
      for (size_t c = channel; c < width; c += channels)
        by.center[c] = center, by.scale[c] = scale, by.shift[c] = shift;
    }
    const bool centered = std::any_of(by.center, by.center + channels, [](float center) { return center != 0; });
    const auto normalize = centered ? normalize_rows<true, T> : normalize_rows<false, T>;
    workers.for_ranges(rows_, grain_, [&](size_t begin, size_t end) {
      normalize(in + begin * stride_, out + begin * stride_, end - begin, stride_, width, by);
    });
    if (const size_t left = pixels_ % fold_) {
      normalize(in + rows_ * stride_, out + rows_ * stride_, 1, stride_, left * channels, by);
    }
  }

  template <class Real>
  void measure(const T* in, size_t channels, Moments* moments, Workers& workers) const {
    const Columns columns = reduce_ranges<32>(workers, rows_, grain_, [&](size_t begin, size_t end) {
      return measure_columns<Real>(in + begin * stride_, end - begin, stride_, channels * fold_);
    });
    for (size_t channel = 0; channel < channels; ++channel) {
      moments[channel] = columns.column(channel);
      for (size_t c = channel + channels; c < columns.width; c += channels) moments[channel].merge(columns.column(c));
      for (size_t pixel = rows_ * fold_; pixel < pixels_; ++pixel) {
        moments[channel].merge({1, load_first<float>(in + pixel * channels_ + channel, 1, F32{})[0], 0});
      }
    }
  }

  const size_t fold_, rows_, stride_, grain_;
};

const Kernel kChannelsLast("instance_norm_nhwc", make_instance_norm<ChannelsLast>);

}  // namespace
}  // namespace opserve
