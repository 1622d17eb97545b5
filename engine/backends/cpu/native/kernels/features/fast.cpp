// FAST corners. A pixel's score is the least contrast along its best arc, which is its strength plus 1.
// Buffers: source, entries, count.
#include "kernels/features/corners.hpp"

namespace opserve {
namespace {

constexpr int kRadius = 3;
// The circle's x. Its y is the same, a quarter of a turn on.
constexpr int kCircle[16] = {0, 1, 2, 3, 3, 3, 2, 1, 0, -1, -2, -3, -3, -3, -2, -1};

// outer() over all arcs of nine, of inner() along the arc. Two arcs that start side by side share eight pixels.
template <class Inner, class Outer>
OPSERVE_INLINE Bytes over_arcs(const Pixels<16>& ring, const Inner& inner, const Outer& outer) {
  const auto twos = array_of<8>([&](size_t k) OPSERVE_LAMBDA { return inner(ring[2 * k], ring[2 * k + 1]); });
  const auto fours = array_of<8>([&](size_t k) OPSERVE_LAMBDA { return inner(twos[k], twos[(k + 1) % 8]); });
  const auto arcs = array_of<8>([&](size_t k) OPSERVE_LAMBDA {
    return inner(inner(fours[k], fours[(k + 2) % 8]), outer(ring[(2 * k + 15) % 16], ring[(2 * k + 8) % 16]));
  });
  Bytes best = arcs[0];
  unrolled<7>([&](auto k) OPSERVE_LAMBDA { best = outer(best, arcs[k + 1]); });
  return best;
}

// Scores of at most `threshold` may come out as 0.
void score_row(const std::array<const uint8_t*, 7> rows, size_t width, uint8_t threshold, uint8_t* scores) {
  const auto least = [](Bytes a, Bytes b) OPSERVE_LAMBDA { return lesser(a, b); };
  const auto most = [](Bytes a, Bytes b) OPSERVE_LAMBDA { return greater(a, b); };
  for (size_t at = 0; at < width; at += kVectorBytes) {
    const auto pixel = [&](size_t k) OPSERVE_LAMBDA {
      return load<Bytes>(rows[kRadius + kCircle[(k + 4) % 16]] + at + kCircle[k]);
    };
    const Bytes middle = load<Bytes>(rows[kRadius] + at), a = pixel(0), b = pixel(4), c = pixel(8), d = pixel(12);
    const auto contrast = [&](Bytes bright, Bytes dark) OPSERVE_LAMBDA {
      return greater(subtract_saturated(bright, middle), subtract_saturated(middle, dark));
    };
    Bytes score{};
    // Every arc holds one of any two opposite pixels.
    if (any(I32(contrast(least(most(a, c), most(b, d)), most(least(a, c), least(b, d))) > threshold))) {
      const Pixels<16> ring = array_of<16>(pixel);
      score = contrast(over_arcs(ring, least, most), over_arcs(ring, most, least));
    }
    store(scores + at, score);
  }
}

class Fast final : public Launch {
 public:
  explicit Fast(const Arguments& arguments)
      : source_(arguments, "source"),
        area_(arguments),
        threshold_(arguments.integer("threshold")),
        only_peaks_(arguments.integer("only_peaks")) {}

  void run(void* const* buffers, Workers& workers) const override {
    CornerList corners(buffers[1], buffers[2]);
    const size_t width = source_.width;
    for_bands(workers, area_.bottom - area_.top, 2 * width, 32, [&](Scratch& scratch, size_t begin, size_t end) {
      BorderedRows<uint8_t> rows(source_, buffers[0], 2 * kRadius + 1, kRadius, 0, scratch);
      const RowRing<uint8_t, 3> scores(width, 1, scratch);
      auto* const spare = scratch.take<uint32_t>(2 * width);
      if (begin == end) return;
      for (size_t first = area_.top + begin, y = first - 1; y <= area_.top + end; ++y) {
        score_row(array_of<7>([&](size_t i) { return rows[y - kRadius + i]; }), width, threshold_, scores[y]);
        if (y > first)
          corners.add<uint8_t>({scores[y - 2], scores[y - 1], scores[y]}, y - 1, area_, threshold_, only_peaks_, spare);
      }
    });
  }

 private:
  Plane source_;
  Area area_;
  uint8_t threshold_;
  bool only_peaks_;
};

const Kernel kFast("fast", make_launch<Fast>);

}  // namespace
}  // namespace opserve
