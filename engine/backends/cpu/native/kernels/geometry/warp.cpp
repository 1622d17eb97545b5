// Reads each pixel at a position that a matrix or two maps give. A lane holds a pixel of K bytes.
// Buffers: source, target, and any maps.
#include "kernels/common/rows.hpp"

namespace opserve {
namespace {

// Rotated rows cross many rows of the source, so the result is made in tiles that keep those in the cache.
constexpr size_t kTileWidth = 256, kTileHeight = 16;

struct Border {
  uint8_t outside, nowhere;
  bool replicate;
};

// A tile's row on its way from positions to pixels.
struct alignas(kCacheLine) Run {
  float xs[kTileWidth], ys[kTileWidth];
  uint32_t offsets[kTileWidth], across[kTileWidth], down[kTileWidth], pixels[kTileWidth];
  uint64_t uppers[kTileWidth], lowers[kTileWidth];
  bool inside[kTileWidth / kLanes];  // Whether all of a vector's loads lie within rows.
};

OPSERVE_INLINE Words in_both_halves(I32 x) { return Words(U32(x) << 16 | U32(x)); }

template <size_t K, bool kBilinear>
class Sampler {
 public:
  // `image` has `bytes` bytes, and at least 4.
  Sampler(const Plane& plane, const uint8_t* image, size_t bytes, Border border)
      : image_(image),
        stride_(plane.stride),
        width_(plane.width),
        height_(plane.height),
        last_load_(bytes - 4),
        constant_(0x01010101u * border.outside),
        nowhere_(0x01010101u * border.nowhere),
        replicate_(border.replicate) {}

  // Scalar loads between two vector passes are several times faster than AMD's gathers, and NEON has none.
  void sample(Run& run, size_t count) const {
    locate(run, count);
    fetch(run, count);
    for (size_t at = 0; at < count; at += kLanes) {
      if (!run.inside[at / kLanes]) {
        store(run.pixels + at, at_edge(load<F32>(run.xs + at), load<F32>(run.ys + at)));
      } else if constexpr (kBilinear) {
        store(run.pixels + at, blended(run, at));
      }
    }
  }

 private:
  // What one load takes from a row. For K = 3 that is more than it needs.
  using Fetched = std::conditional_t<K == 1, std::conditional_t<kBilinear, uint16_t, uint8_t>,
                                     std::conditional_t<kBilinear, uint64_t, uint32_t>>;

  static OPSERVE_INLINE F32 rounding(F32 position) { return kBilinear ? position : position + 0.5f; }
  static OPSERVE_INLINE I32 share(F32 position, I32 whole) { return round_down((position - to_f32(whole)) * 32767.0f); }

  void locate(Run& run, size_t count) const {
    // As unsigned bits, negative numbers and NaN lie past any end, so one comparison tests both sides.
    const auto end = [](int32_t size) { return U32(splat<float>(std::max(size, 0))); };
    const U32 end_x = end(width_ - kBilinear - (K == 3)), end_y = end(height_ - kBilinear);
    const I32 stride = splat(stride_);
    for (size_t at = 0; at < count; at += kLanes) {
      const F32 x = rounding(load<F32>(run.xs + at)), y = rounding(load<F32>(run.ys + at));
      if (!(run.inside[at / kLanes] = !any((U32(x) >= end_x) | (U32(y) >= end_y)))) continue;
      const I32 left = round_down(x), top = round_down(y);
      store(run.offsets + at, top * stride + left * int(K));
      if constexpr (kBilinear) store(run.across + at, share(x, left)), store(run.down + at, share(y, top));
    }
  }

  // Grey keeps the upper and the lower two pixels in one lane.
  __attribute__((noinline)) OPSERVE_FOR_GCC(optimize("no-tree-vectorize")) void fetch(Run& run, size_t count) const {
    const uint8_t *const upper = image_, *const lower = image_ + stride_;
    const size_t ahead = size_t{4} * stride_;  // Most warps move down the image.
    for (size_t first = 0; first < count; first += kLanes) {
      if (!run.inside[first / kLanes]) continue;
#pragma GCC unroll 16
      for (size_t lane = 0; lane < kLanes; ++lane) {
        const size_t i = first + lane, at = run.offsets[i];
        if (lane % (K == 1 ? 16 : 4) == 0) prefetch_span<1>(upper + at, ahead);
        if constexpr (!kBilinear) {
          run.pixels[i] = load<Fetched>(upper + at);
        } else if constexpr (K == 1) {
          run.pixels[i] = load<Fetched>(upper + at) | uint32_t(load<Fetched>(lower + at)) << 16;
        } else {
          run.uppers[i] = load<Fetched>(upper + at), run.lowers[i] = load<Fetched>(lower + at);
        }
      }
    }
  }

  static OPSERVE_INLINE U32 blended(const Run& run, size_t at) {
    const I32 across = load<I32>(run.across + at), down = load<I32>(run.down + at);
    if constexpr (K == 1) return blend_grey(load<U32>(run.pixels + at), across, down);
    const auto pixels = [&](const uint64_t* pairs, int shift) OPSERVE_LAMBDA {
      using Pairs = Vec<uint64_t>;
      const auto low = U32(load<Pairs>(pairs + at) >> shift), high = U32(load<Pairs>(pairs + at + kLanes / 2) >> shift);
      return shuffle(low, high, 2 * kLaneIndex);
    };
    return blend_colors(
        {pixels(run.uppers, 0), pixels(run.uppers, 8 * K), pixels(run.lowers, 0), pixels(run.lowers, 8 * K)}, across,
        down);
  }

  // A lane holds the upper two pixels and then the lower two.
  static OPSERVE_INLINE U32 blend_grey(U32 four, I32 across, I32 down) {
    const auto [left, right] = split_q7(Bytes(four));
    const Words rows = blend(left, right, in_both_halves(across));
    return U32(round_q7(blend(rows, Words(U32(rows) >> 16), Words(down))));
  }

  static OPSERVE_INLINE U32 blend_colors(const Quad<U32>& four, I32 across, I32 down) {
    const auto q7 = quad([&](int i) { return split_q7(Bytes(four[i])); });
    const Words x = in_both_halves(across), y = in_both_halves(down);
    const auto half = [&](int i) OPSERVE_LAMBDA {
      return U32(round_q7(blend(blend(q7[0][i], q7[1][i], x), blend(q7[2][i], q7[3][i], x), y)));
    };
    return half(0) | half(1) << 8;
  }

  __attribute__((noinline)) U32 at_edge(F32 x, F32 y) const {
    x = rounding(x), y = rounding(y);
    const I32 finite = (absolute(x) < kInfinity) & (absolute(y) < kInfinity);
    x = finite ? clamp(x, splat(-1.0f), splat<float>(width_)) : F32{};
    y = finite ? clamp(y, splat(-1.0f), splat<float>(height_)) : F32{};
    if (!replicate_ && !any((x > -1) & (x < float(width_)) & (y > -1) & (y < float(height_)))) return splat(constant_);
    const I32 left = round_down(x), top = round_down(y);
    U32 result = pixel(left, top);
    if constexpr (kBilinear) {
      const Quad<U32> four = {result, pixel(left + 1, top), pixel(left, top + 1), pixel(left + 1, top + 1)};
      result = blend_colors(four, share(x, left), share(y, top));
    }
    return finite ? result : splat(nowhere_);
  }

  OPSERVE_INLINE U32 pixel(I32 x, I32 y) const {
    const I32 column = lesser(greater(x, I32{}), splat(width_ - 1)),
              row = lesser(greater(y, I32{}), splat(height_ - 1));
    const I32 at = row * stride_ + column * int(K), start = lesser(at, splat(last_load_));
    const U32 value = gather(image_, start) >> U32(8 * (at - start));
    return replicate_ ? value : ((column == x) & (row == y)) ? value : splat(constant_);
  }

  const uint8_t* image_;
  int32_t stride_, width_, height_, last_load_;
  uint32_t constant_, nowhere_;
  bool replicate_;
};

template <size_t K, bool kBilinear>
class Warp final : public Launch {
 public:
  explicit Warp(const Arguments& arguments)
      : source_(arguments, "source"),
        target_(arguments, "target"),
        matrix_(arguments.has("matrix") ? converted<float>(arguments.reals("matrix")) : std::vector<float>{}),
        border_{uint8_t(arguments.integer("outside")), uint8_t(arguments.integer("nowhere")),
                arguments.integer("replicate") != 0} {}

  void run(void* const* buffers, Workers& workers) const override {
    const uint8_t* image = source_.row(buffers[0], 0);
    const size_t bytes = source_.height * source_.stride;
    uint8_t tiny[4] = {};
    if (bytes < 4) image = static_cast<uint8_t*>(std::memcpy(tiny, image, bytes));
    const Sampler<K, kBilinear> sampler(source_, image, std::max<size_t>(bytes, 4), border_);

    const size_t band = round_up(divide_up(kTaskBytes / 4, target_.width), kTileHeight);
    workers.for_ranges(target_.height, band, [&](size_t begin, size_t end) {
      Run run{};
      // Maps are streams of their own, which tiles would cut up.
      const size_t tile_height = matrix_.empty() ? 1 : band;
      for (size_t top = begin; top < end; top += tile_height) {
        for (size_t left = 0; left < target_.width; left += kTileWidth) {
          const size_t count = std::min(kTileWidth, target_.width - left);
          for (size_t y = top; y < std::min(end, top + tile_height); ++y) {
            uint8_t* const out = target_.row(buffers[1], y) + left * K;
            prefetch_span<kTileWidth * K, true>(out, 0);  // A tile's rows are no stream that the hardware would follow.
            matrix_.empty() ? read_maps(buffers, y * target_.width + left, count, run.xs, run.ys)
                            : project(left, y, count, run.xs, run.ys);
            sampler.sample(run, count);
            pack(run.pixels, count, out);
          }
        }
      }
    });
  }

 private:
  static void read_maps(void* const* buffers, size_t first, size_t count, float* xs, float* ys) {
    const auto copy = [](const float* x, const float* y, float* to_x, float* to_y) OPSERVE_LAMBDA {
      store(to_x, load<F32>(x));
      store(to_y, load<F32>(y));
    };
    const auto map = [&](size_t i) { return resumed<kLanes>(static_cast<const float*>(buffers[i]) + first); };
    along_row<kLanes>(count, copy, map(2), map(3), near<kLanes>(xs), near<kLanes>(ys));
  }

  void project(size_t left, float y, size_t count, float* __restrict xs, float* __restrict ys) const {
    const auto line = [&](size_t row) {
      return [slope = matrix_[3 * row], start = matrix_[3 * row + 1] * y + matrix_[3 * row + 2]](F32 x) {
        return x * slope + start;
      };
    };
    const auto across = line(0), down = line(1);
    F32 x = to_f32(kLaneIndex + int(left));
    if (matrix_.size() == 6) {
      for (size_t at = 0; at < count; at += kLanes, x += float(kLanes))
        store(xs + at, across(x)), store(ys + at, down(x));
      return;
    }
    const auto depth = line(2);
    for (size_t at = 0; at < count; at += kLanes, x += float(kLanes)) {
      store(xs + at, across(x) / depth(x));
      store(ys + at, down(x) / depth(x));
    }
  }

  static void pack(const uint32_t* pixels, size_t count, uint8_t* out) {
    const auto* bytes = reinterpret_cast<const uint8_t*>(pixels);
    if constexpr (K == 4) return void(std::memcpy(out, bytes, 4 * count));
    const auto body = [](const uint8_t* from, uint8_t* to) OPSERVE_LAMBDA {
      const Pixels<4> in = load_pixels<4>(from);
      store_pixels<K>(to, array_of<K>([&](size_t c) OPSERVE_LAMBDA { return in[c]; }));
    };
    along_row(count, body, near<4 * kVectorBytes>(bytes), near<K * kVectorBytes>(out));
  }

  Plane source_, target_;
  std::vector<float> matrix_;
  Border border_;
};

const Kernel kWarp("warp", [](const Arguments& arguments) {
  return with_constant<1, 3, 4>(Plane(arguments, "source").channels, [&](auto bytes) {
    return arguments.integer("bilinear") ? make_launch<Warp<bytes(), true>>(arguments)
                                         : make_launch<Warp<bytes(), false>>(arguments);
  });
});

}  // namespace
}  // namespace opserve
