// Integral images. A row of the result is the running sum of the column sums so far. To let bands start at once,
// the column sums above each are found first.
// Buffers: source, target, and a row of U32 for each band.
#include "kernels/common/rows.hpp"

namespace opserve {
namespace {

template <int kReach = 1>
OPSERVE_INLINE U32 running_sums(U32 x) {
  if constexpr (kReach == kLanes)
    return x;
  else
    return running_sums<2 * kReach>(x + shuffle(U32{}, x, kLaneIndex + int(kLanes - kReach)));
}

class Integral final : public Launch {
 public:
  explicit Integral(const Arguments& arguments)
      : source_(arguments, "source"), band_(arguments.size("band")), stride_(arguments.size("stride")) {}

  void run(void* const* buffers, Workers& workers) const override {
    const size_t bands = divide_up(source_.height, band_), width = source_.width;
    auto* const above = static_cast<uint32_t*>(buffers[2]);
    workers.for_each(bands, [&](size_t band) {
      std::fill_n(above + band * stride_, stride_, 0);
      if (band) sum_columns(buffers[0], (band - 1) * band_, above + band * stride_);
    });
    for (size_t i = 2 * stride_; i < bands * stride_; i += kLanes)
      store(above + i, load<U32>(above + i) + load<U32>(above + i - stride_));
    workers.for_ranges(source_.height, band_, [&](size_t begin, size_t end) {
      for (size_t y = begin; y < end; ++y) {
        add_row(source_.row(buffers[0], y), above + begin / band_ * stride_,
                static_cast<uint32_t*>(buffers[1]) + y * width);
      }
    });
  }

 private:
  static constexpr size_t kRowsAtOnce = 16;  // Of which `band` is a multiple.

  void sum_columns(void* image, size_t top, uint32_t* sums) const {
    const size_t stride = source_.stride, width = source_.width, whole = width / kWords * kWords;
    for (size_t y = top; y < top + band_; y += kRowsAtOnce) {
      const uint8_t* row = source_.row(image, y);
      for (size_t x = 0; x < whole; x += kWords) {
        Words sum{};
        for (size_t i = 0; i < kRowsAtOnce; ++i) sum += load_widened(row + i * stride + x);
        const auto words = bits_as<std::array<int16_t, kWords>>(sum);
        for (size_t i : {size_t{0}, kLanes})
          store(sums + x + i, load<U32>(sums + x + i) + U32(load_widened(&words[i])));
      }
      for (size_t x = whole; x < width; ++x) {
        for (size_t i = 0; i < kRowsAtOnce; ++i) sums[x] += row[i * stride + x];
      }
    }
  }

  void add_row(const uint8_t* row, uint32_t* columns, uint32_t* out) const {
    const size_t width = source_.width, whole = width / kQuad * kQuad;
    U32 carried{};
    const auto turn = [&](const uint8_t* from, uint32_t* sums, uint32_t* to) OPSERVE_LAMBDA {
      const auto pixels = load_integers(from, 0);
      unrolled<4>([&](auto i) OPSERVE_LAMBDA {
        const U32 down = load<U32>(sums + i * kLanes) + U32(pixels[i]), along = running_sums(down);
        store(sums + i * kLanes, down);
        store(to + i * kLanes, along + carried);
        carried += shuffle(along, splat<int32_t>(kLanes - 1));
      });
    };
    for (size_t x = 0; x < whole; x += kQuad) {
      prefetch_span<4 * kQuad, true>(out + x, stream_ahead());
      turn(row + x, columns + x, out + x);
    }
    if (whole == width) return;
    turn(ShortRow(near(row + whole), width - whole, kQuad).stream().at, columns + whole,
         ShortRow(near(out + whole), width - whole, kQuad).stream().at);
  }

  Plane source_;
  size_t band_, stride_;
};

const Kernel kIntegral("integral", make_launch<Integral>);

}  // namespace
}  // namespace opserve
