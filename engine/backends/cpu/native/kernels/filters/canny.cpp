// Canny's edges. Each band marks its candidates and spreads its edges; then edges cross the seams between bands.
// Buffers: source, target, marks.
#include "kernels/filters/correlator.hpp"
#include "kernels/filters/hysteresis.hpp"

namespace opserve {
namespace {

// Gradients are stored as G, and magnitudes, which are squared if kEuclidean, as M: a type that holds them exactly.
template <class G, class M, bool kEuclidean>
class Canny final : public Launch {
 public:
  explicit Canny(const Arguments& arguments)
      : source_(arguments, "source"),
        marks_(arguments, "marks"),
        area_(arguments),
        filters_(gradient_filters(arguments, source_)),
        outside_(arguments.integer("outside")),
        lower_(std::min<double>(arguments.real("lower"), std::numeric_limits<M>::max())),
        upper_(std::min<double>(arguments.real("upper"), std::numeric_limits<M>::max())) {}

  void run(void* const* buffers, Workers& workers) const override {
    const size_t height = source_.height, width = source_.width;
    void* const marks = buffers[2];
    const size_t band = for_bands(workers, height, 2 * width, 32, [&](Scratch& scratch, size_t begin, size_t end) {
      Gradients<G> gradients(filters_, source_, buffers[0], outside_, scratch);
      const RowRing<G, 2> gx(width, 0, scratch), gy(width, 0, scratch);
      const RowRing<M, 3> sizes(width, 1, scratch);
      if (begin == end) return;
      for (ptrdiff_t y = begin - 1; y <= ptrdiff_t(end); ++y) {
        if (size_t(y) < height) gradients.write(y, gx[y], gy[y]);
        size_t(y) < height ? measure(gx[y], gy[y], sizes[y]) : void(std::fill_n(sizes[y], width, 0));
        if (y > ptrdiff_t(begin))
          mark(y - 1, gx[y - 1], gy[y - 1], {sizes[y - 2], sizes[y - 1], sizes[y]}, marks_.row(marks, y - 1));
      }
      const Hysteresis within(marks_, marks, begin, end);
      for (size_t y = begin; y < end; ++y) within.spread_into(marks_.row(marks, y));
    });

    const Hysteresis across(marks_, marks, 0, height);
    for (size_t seam = band; seam < height; seam += band) {
      for (size_t y : {seam - 1, seam}) across.spread_into(marks_.row(marks, y));
    }
    workers.for_ranges(height, band, [&](size_t begin, size_t end) {
      for (size_t y = begin; y < end; ++y) {
        fill_row(static_cast<uint8_t*>(buffers[1]) + y * width, width,
                 [row = marks_.row(marks, y)](size_t at)
                     OPSERVE_LAMBDA { return Bytes((load<Bytes>(row + at) & kEdge) != 0); });
      }
    });
  }

 private:
  using V = Vec<M>;
  static constexpr size_t kCount = kLanesOf<M>;

  static OPSERVE_INLINE V read(const G* from) {
    if constexpr (sizeof(M) == sizeof(G))
      return load<V>(from);
    else if constexpr (sizeof(M) == 4)
      return load_widened(from);
    else
      return load_as<double>(from);
  }

  void measure(const G* gx, const G* gy, M* sizes) const {
    for (size_t at = 0, width = source_.width; at < width; at += kCount) {
      const V x = read(gx + at), y = read(gy + at);
      store(sizes + at, kEuclidean ? x * x + y * y : size_of(x) + size_of(y));
    }
    sizes[source_.width] = 0;
  }

  // Whether a direction lies within 22.5° of the axis that it goes `along`. tan 22.5° is √2 − 1.
  static OPSERVE_INLINE auto is_near_axis(V along, V off) {
    if constexpr (sizeof(M) == 2)
      return off <= V(multiply_high(UWords(along), splat<uint16_t>(27146)));  // Exact to 1020.
    else
      return (along + off) * (along + off) < 2 * along * along;
  }

  void mark(size_t y, const G* gx, const G* gy, const std::array<const M*, 3>& sizes, uint8_t* row) const {
    const auto marks = [=, lower = splat(lower_), upper = splat(upper_)](size_t at) OPSERVE_LAMBDA {
      const auto beside = [&](int dy, int dx) OPSERVE_LAMBDA { return load<V>(sizes[1 + dy] + at + dx); };
      const V size = beside(0, 0);
      using Lanes = decltype(size > size);
      if (!any(I32(size > lower))) return Lanes{};
      const V x = read(gx + at), y = read(gy + at);
      // Sizes are whole numbers, so the right and the lower neighbour may tie once they lose 1.
      const V level = greater(beside(0, -1), beside(0, 1) - 1), upright = greater(beside(-1, 0), beside(1, 0) - 1);
      const V slanted =
          (x < 0) == (y < 0) ? greater(beside(-1, -1), beside(1, 1)) : greater(beside(-1, 1), beside(1, -1));
      const V rival = is_near_axis(size_of(x), size_of(y))   ? level
                      : is_near_axis(size_of(y), size_of(x)) ? upright
                                                             : slanted;
      return size > greater(rival, lower) ? (size > upper ? Lanes{} + kEdge : Lanes{} + kWeak) : Lanes{};
    };
    const bool inside = y >= area_.top && y < area_.bottom;
    for (size_t at = 0, end = inside ? area_.right : 0; at < end; at += kVectorBytes) {
      const auto parts = array_of<sizeof(M)>([&](size_t i) OPSERVE_LAMBDA { return marks(at + i * kCount); });
      if constexpr (sizeof(M) == 2) {
        store(row + at, narrow(parts[0], parts[1]));
      } else if constexpr (sizeof(M) == 4) {
        store_integers(row + at, parts, 0);
      } else {
        for (size_t i = 0; i < sizeof(M); ++i)
          store(row + at + i * kCount, __builtin_convertvector(parts[i], Vec<uint8_t, kCount>));
      }
    }
    std::fill(row - marks_.offset, row + area_.left, 0);
    std::fill(row + (inside ? area_.right : 0), row - marks_.offset + marks_.stride, 0);
  }

  Plane source_, marks_;
  Area area_;
  Pair<Correlator> filters_;
  int outside_;
  M lower_, upper_;
};

const Kernel kCanny("canny", [](const Arguments& arguments) {
  const size_t size = arguments.size("width");
  if (arguments.integer("euclidean")) {
    return size < 7 ? make_launch<Canny<int16_t, int32_t, true>>(arguments)
                    : make_launch<Canny<int32_t, double, true>>(arguments);
  }
  if (size == 3) return make_launch<Canny<int16_t, int16_t, false>>(arguments);
  return size < 7 ? make_launch<Canny<int16_t, int32_t, false>>(arguments)
                  : make_launch<Canny<int32_t, double, false>>(arguments);
});

}  // namespace
}  // namespace opserve
