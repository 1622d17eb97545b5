// Reads each pixel at a position that a matrix or two maps give. A lane holds a pixel of K bytes.
// Buffers: source, target, and any maps.
#include "kernels/vision/rows.hpp"

namespace opserve {
namespace {

// Rotated rows cross many rows of the source, so the result is made in tiles that keep those in the cache.
constexpr size_t kTileWidth = 256, kTileHeight = 16;

struct Border {
  uint8_t outside, nowhere;
  bool replicate;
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
        replicate_(border.replicate),
        // Each load of 32 bits must end within its row.
        end_x_(width_ - (K == 1 ? 3 : kBilinear + (K == 3))),
        end_y_(height_ - kBilinear) {}

  OPSERVE_INLINE U32 operator()(F32 x, F32 y) const {
    if constexpr (!kBilinear) x += 0.5f, y += 0.5f;
    if (__builtin_expect(any(~((x >= 0) & (x < end_x_) & (y >= 0) & (y < end_y_))), 0)) return at_edge(x, y);
    const I32 left = round_down(x), top = round_down(y), at = top * stride_ + left * int(K);
    if constexpr (!kBilinear) return gather(image_, at);
    const U32 upper = gather(image_, at), lower = gather(image_ + stride_, at);
    if constexpr (K == 1) return blend_grey((upper & 0xFFFF) | lower << 16, share(x, left), share(y, top));
    return blend_colors({upper, gather(image_ + K, at), lower, gather(image_ + stride_ + K, at)}, share(x, left),
                        share(y, top));
  }

 private:
  static OPSERVE_INLINE I32 share(F32 position, I32 whole) { return round_down((position - to_f32(whole)) * 32767.0f); }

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
    return replicate_ ? value : (column == x) & (row == y) ? value : splat(constant_);
  }

  const uint8_t* image_;
  int32_t stride_, width_, height_, last_load_;
  uint32_t constant_, nowhere_;
  bool replicate_;
  float end_x_, end_y_;
};

template <size_t K, bool kBilinear>
class Warp final : public Step {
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
      alignas(kCacheLine) float xs[kTileWidth] = {}, ys[kTileWidth] = {};
      alignas(kCacheLine) uint32_t pixels[kTileWidth] = {};
      // Maps are streams of their own, which tiles would cut up.
      const size_t tile_height = matrix_.empty() ? 1 : band;
      for (size_t top = begin; top < end; top += tile_height) {
        for (size_t left = 0; left < target_.width; left += kTileWidth) {
          const size_t count = std::min(kTileWidth, target_.width - left);
          for (size_t y = top; y < std::min(end, top + tile_height); ++y) {
            matrix_.empty() ? read_maps(buffers, y * target_.width + left, count, xs, ys)
                            : project(left, y, count, xs, ys);
            sample(sampler, xs, ys, count, pixels);
            pack(pixels, count, target_.row(buffers[1], y) + left * K);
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
    const auto map = [&](size_t i) { return far<kLanes>(static_cast<const float*>(buffers[i]) + first); };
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

  static void sample(const Sampler<K, kBilinear>& sampler, const float* xs, const float* ys, size_t count,
                     uint32_t* __restrict pixels) {
    const auto local = sampler;
    for (size_t at = 0; at < count; at += kLanes) store(pixels + at, local(load<F32>(xs + at), load<F32>(ys + at)));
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
    return arguments.integer("bilinear") ? make_step<Warp<bytes(), true>>(arguments)
                                         : make_step<Warp<bytes(), false>>(arguments);
  });
});

}  // namespace
}  // namespace opserve
