// Changes an image's format. engine/numerics/colors.py gives the arithmetic. K is the bytes of an RGB pixel, or 1 for
// grey. Buffers: source, target.
#include "kernels/color/yuv.hpp"

namespace opserve {
namespace {

constexpr size_t kHalf = kVectorBytes / 2;
using Weights = std::array<Words, 4>;

Weights weights_of(const std::vector<int64_t>& matrix, size_t row) {
  return array_of<4>([&](size_t i) { return splat<int16_t>(matrix[4 * row + i]); });
}

template <size_t K>
OPSERVE_INLINE Pixels<3> load_rgb(const uint8_t* from) {
  const Pixels<K> in = load_pixels<K>(from);
  return {in[0], in[1 % K], in[2 % K]};
}

template <size_t K>
OPSERVE_INLINE void store_rgb(uint8_t* to, const Pixels<3>& rgb) {
  store_pixels<K>(to, array_of<K>([&](size_t c) OPSERVE_LAMBDA { return c < 3 ? rgb[c] : ~Bytes{}; }));
}

// Three channels in Q7, weighed and rounded.
OPSERVE_INLINE Words weigh(const Weights& w, Words a, Words b, Words c) {
  return round_q7(multiply_rounded(a, w[0]) + multiply_rounded(b, w[1]) + multiply_rounded(c, w[2])) + w[3];
}

template <size_t K>
void weigh_row(const Weights& weights, const uint8_t* pixels, uint8_t* out, size_t width) {
  const auto body = [weights](const uint8_t* from, uint8_t* to) OPSERVE_LAMBDA {
    const Pixels<3> in = load_rgb<K>(from);
    const auto a = split_q7(in[0]), b = split_q7(in[1]), c = split_q7(in[2]);
    store(to, narrow_alternating(weigh(weights, a[0], b[0], c[0]), weigh(weights, a[1], b[1], c[1])));
  };
  along_row(width, body, far<K * kVectorBytes>(pixels), far(out));
}

OPSERVE_INLINE void store_halves(uint8_t* u, uint8_t* v, Bytes both) {
  const auto halves = bits_as<Pair<Vec<uint8_t, kHalf>>>(both);
  store(u, halves[0]);
  store(v, halves[1]);
}

// They lie a word apart, and wide vectors shift by words for less than it costs to split their channels.
OPSERVE_INLINE void swap_red_and_blue(const uint8_t* from, uint8_t* to) {
  constexpr Words kWordIndex = make_lanes<Words>([](size_t i) { return i; });
  const auto in = array_of<3>([&](size_t k) OPSERVE_LAMBDA { return load<Words>(from + k * kVectorBytes); });
  unrolled<3>([&](auto k) OPSERVE_LAMBDA {
    constexpr Bytes kChannel = make_lanes<Bytes>([](size_t i) { return (decltype(k)::value * kVectorBytes + i) % 3; });
    const auto later = Bytes(shuffle(in[k], in[(k + 1) % 3], kWordIndex + 1));
    const auto earlier = Bytes(shuffle(in[(k + 2) % 3], in[k], kWordIndex + int16_t{kWords - 1}));
    const Bytes same = Bytes(in[k]);
    store(to + k * kVectorBytes,
          same ^ ((same ^ later) & Bytes(kChannel == 0)) ^ ((same ^ earlier) & Bytes(kChannel == 2)));
  });
}

template <size_t kIn, size_t kOut, bool kSwap>
class Reorder final : public Launch {
 public:
  explicit Reorder(const Arguments& arguments) : source_(arguments, "source"), target_(arguments, "target") {}

  void run(void* const* buffers, Workers& workers) const override {
    const auto body = [](const uint8_t* from, uint8_t* to) OPSERVE_LAMBDA {
      if constexpr (kIn == 3 && kOut == 3 && kBlocks > 1) return swap_red_and_blue(from, to);
      const Pixels<3> in = load_rgb<kIn>(from);
      store_rgb<kOut>(to, {in[kSwap ? 2 : 0], in[1], in[kSwap ? 0 : 2]});
    };
    workers.for_ranges(source_.height, 2 * kTaskBytes / target_.stride, [&](size_t begin, size_t end) {
      for (size_t y = begin; y < end; ++y) {
        along_row(source_.width, body, far<kIn * kVectorBytes>(source_.row<const uint8_t>(buffers[0], y)),
                  far<kOut * kVectorBytes>(target_.row(buffers[1], y)));
      }
    });
  }

 private:
  Plane source_, target_;
};

template <size_t K>
class RgbToGrey final : public Launch {
 public:
  explicit RgbToGrey(const Arguments& arguments)
      : source_(arguments, "source"),
        target_(arguments, "target"),
        luma_(weights_of(arguments.integers("matrix"), 0)) {}

  void run(void* const* buffers, Workers& workers) const override {
    workers.for_ranges(source_.height, 2 * kTaskBytes / source_.stride, [&](size_t begin, size_t end) {
      for (size_t y = begin; y < end; ++y) {
        weigh_row<K>(luma_, source_.row(buffers[0], y), target_.row(buffers[1], y), source_.width);
      }
    });
  }

 private:
  Plane source_, target_;
  Weights luma_;
};

template <size_t K>
class RgbToYuv final : public Launch {
 public:
  explicit RgbToYuv(const Arguments& arguments)
      : source_(arguments, "source"),
        target_(arguments, "target"),
        matrix_(array_of<3>([&](size_t row) { return weights_of(arguments.integers("matrix"), row); })) {}

  void run(void* const* buffers, Workers& workers) const override {
    for_bands(workers, source_.height, source_.stride, 2, [&](Scratch& scratch, size_t begin, size_t end) {
      const YuvRows rows(target_, buffers[1], scratch);
      const size_t covered = 1 + target_.half_height();
      for (size_t top = begin; top < end; top += covered) {
        for (size_t y = top; y < top + covered; ++y) {
          weigh_row<K>(matrix_[0], source_.row(buffers[0], y), rows.place(y).y, source_.width);
        }
        write_chroma(source_.row(buffers[0], top), source_.row(buffers[0], top + covered - 1), rows.place(top));
        for (size_t y = top; y < top + covered; ++y) rows.write(y);
      }
    });
  }

 private:
  void write_chroma(const uint8_t* upper, const uint8_t* lower, const YuvRow& out) const {
    if (!target_.half_width()) {
      weigh_row<K>(matrix_[1], upper, out.u, source_.width);
      return weigh_row<K>(matrix_[2], upper, out.v, source_.width);
    }
    const auto body = [to_u = matrix_[1], to_v = matrix_[2]](const uint8_t* first, const uint8_t* second, uint8_t* u,
                                                             uint8_t* v) OPSERVE_LAMBDA {
      const Pixels<3> a = load_rgb<K>(first), b = load_rgb<K>(second);
      const auto mean = array_of<3>([&](size_t c) OPSERVE_LAMBDA { return sum_of_four(a[c], b[c]) << 5; });
      store_halves(u, v, narrow(weigh(to_u, mean[0], mean[1], mean[2]), weigh(to_v, mean[0], mean[1], mean[2])));
    };
    along_row(source_.width, body, near<K * kVectorBytes>(upper), near<K * kVectorBytes>(lower), near<kHalf>(out.u),
              near<kHalf>(out.v));
  }

  Plane source_;
  YuvFormat target_;
  std::array<Weights, 3> matrix_;
};

// For BGR, the caller exchanges U and V.
template <size_t K, bool kHalfWidth>
class YuvToRgb final : public Launch {
 public:
  explicit YuvToRgb(const Arguments& arguments)
      : source_(arguments, "source"),
        target_(arguments, "target"),
        matrix_(array_of<3>([&](size_t row) { return weights_of(arguments.integers("matrix"), row); })) {}

  void run(void* const* buffers, Workers& workers) const override {
    const auto body = [gain = matrix_[0][0], start = matrix_[0][3], red_v = matrix_[0][2], green_u = matrix_[1][1],
                       green_v = matrix_[1][2], blue_u = matrix_[2][1]](const uint8_t* y, const uint8_t* u,
                                                                        const uint8_t* v, uint8_t* to) OPSERVE_LAMBDA {
      const auto luma = split_q7(load<Bytes>(y)), us = load_chroma(u), vs = load_chroma(v);
      const auto rgb = array_of<2>([&](size_t i) OPSERVE_LAMBDA {
        const Words grey = multiply_rounded(luma[i], gain) + start;
        if constexpr (K == 1) return std::array{grey, grey, grey};
        return std::array{grey + multiply_rounded(vs[i], red_v),
                          grey + (multiply_rounded(us[i], green_u) + multiply_rounded(vs[i], green_v)),
                          grey + multiply_rounded(us[i], blue_u)};
      });
      store_rgb<K>(
          to, array_of<3>([&](size_t c) OPSERVE_LAMBDA { return narrow_alternating(rgb[0][c] >> 5, rgb[1][c] >> 5); }));
    };
    for_bands(workers, target_.height, target_.stride, 2, [&](Scratch& scratch, size_t begin, size_t end) {
      const YuvRows rows(source_, buffers[0], scratch);
      constexpr size_t kChroma = kHalfWidth ? kHalf : kVectorBytes;
      for (size_t y = begin; y < end; ++y) {
        const YuvRow in = K == 1 && !source_.packed() ? rows.place(y) : rows.read(y);
        along_row(target_.width, body, far<kVectorBytes, const uint8_t>(in.y), near<kChroma, const uint8_t>(in.u),
                  near<kChroma, const uint8_t>(in.v), far<K * kVectorBytes>(target_.row(buffers[1], y)));
      }
    });
  }

 private:
  // For the even and the odd pixels, less 128, in Q7.
  static OPSERVE_INLINE Pair<Words> load_chroma(const uint8_t* from) {
    const auto both =
        kHalfWidth ? Pair<Words>{load_widened(from) << 7, load_widened(from) << 7} : split_q7(load<Bytes>(from));
    return {both[0] - int16_t{128 << 7}, both[1] - int16_t{128 << 7}};
  }

  YuvFormat source_;
  Plane target_;
  std::array<Weights, 3> matrix_;
};

class YuvToYuv final : public Launch {
 public:
  explicit YuvToYuv(const Arguments& arguments) : source_(arguments, "source"), target_(arguments, "target") {}

  void run(void* const* buffers, Workers& workers) const override {
    for_bands(workers, source_.y.height, 2 * source_.y.width, 2, [&](Scratch& scratch, size_t begin, size_t end) {
      const YuvRows sources(source_, buffers[0], scratch), targets(target_, buffers[1], scratch);
      const size_t covered = 1 + target_.half_height();
      for (size_t top = begin; top < end; top += covered) {
        const YuvRow upper = sources.read(top), lower = covered > 1 ? sources.read(top + 1) : upper;
        const YuvRow out = targets.place(top);
        resample(upper.u, lower.u, out.u);
        resample(upper.v, lower.v, out.v);
        for (size_t y = top; y < top + covered; ++y) {
          std::memcpy(targets.place(y).y, (y == top ? upper : lower).y, source_.y.width);
          targets.write(y);
        }
      }
    });
  }

 private:
  void resample(const uint8_t* upper, const uint8_t* lower, uint8_t* out) const {
    const size_t from = source_.u.width, to = target_.u.width;
    if (from < to) return merge_row<2>({upper, upper}, out, from);
    if (from == to) {
      const auto mean_of_two = [](const uint8_t* first, const uint8_t* second, uint8_t* mean) OPSERVE_LAMBDA {
        const Bytes a = load<Bytes>(first), b = load<Bytes>(second);
        store(mean, (a | b) - ((a ^ b) >> 1));
      };
      return along_row(to, mean_of_two, near(upper), near(lower), near(out));
    }
    halve_rows(upper, lower, out, to);
  }

  YuvFormat source_, target_;
};

template <class Make>
LaunchPointer with_pixel_bytes(const Arguments& arguments, const char* plane, const Make& make) {
  return with_constant<1, 3, 4>(Plane(arguments, plane).channels, make);
}

const Kernel kRgbToRgb("rgb_to_rgb", [](const Arguments& arguments) {
  return with_pixel_bytes(arguments, "source", [&](auto in) {
    return with_pixel_bytes(arguments, "target", [&](auto out) {
      constexpr size_t kIn = decltype(in)::value, kOut = decltype(out)::value;
      if constexpr (kOut == 1) {
        return make_launch<RgbToGrey<kIn>>(arguments);
      } else {
        // Grey has no order, and a format is never converted to itself.
        return arguments.integer("swap") ? make_launch<Reorder<kIn, kOut, (kIn > 1)>>(arguments)
                                         : make_launch<Reorder<kIn, kOut, kIn == kOut>>(arguments);
      }
    });
  });
});

const Kernel kRgbToYuv("rgb_to_yuv", [](const Arguments& arguments) {
  return with_pixel_bytes(arguments, "source", [&](auto bytes) { return make_launch<RgbToYuv<bytes()>>(arguments); });
});

const Kernel kYuvToRgb("yuv_to_rgb", [](const Arguments& arguments) {
  return with_pixel_bytes(arguments, "target", [&](auto bytes) {
    return YuvFormat(arguments, "source").half_width() ? make_launch<YuvToRgb<bytes(), true>>(arguments)
                                                       : make_launch<YuvToRgb<bytes(), false>>(arguments);
  });
});

const Kernel kYuvToYuv("yuv_to_yuv", make_launch<YuvToYuv>);

}  // namespace
}  // namespace opserve
