// Harris corners, in the order of F32 operations that engine/primitives/features.py gives.
// Buffers: source, entries, count.
#include "kernels/features/corners.hpp"
#include "kernels/filters/correlator.hpp"

namespace opserve {
namespace {

// From the middle outward, so that mirror images round alike.
template <int kReach, class F>
OPSERVE_INLINE F32 sum_around(const F& term) {
  if constexpr (kReach == 0)
    return term(0);
  else
    return sum_around<kReach - 1>(term) + (term(-kReach) + term(kReach));
}

template <class G, int kReach>
class Harris final : public Launch {
 public:
  explicit Harris(const Arguments& arguments)
      : source_(arguments, "source"),
        area_(arguments),
        filters_(gradient_filters(arguments, source_)),
        outside_(arguments.integer("outside")),
        sensitivity_(arguments.real("sensitivity")),
        factor_(arguments.real("factor")),
        threshold_(arguments.real("threshold")) {}

  void run(void* const* buffers, Workers& workers) const override {
    CornerList corners(buffers[1], buffers[2]);
    const ptrdiff_t height = source_.height, width = source_.width;
    for_bands(workers, area_.bottom - area_.top, width, 64, [&](Scratch& scratch, size_t begin, size_t end) {
      Gradients<G> gradients(filters_, source_, buffers[0], outside_, scratch);
      const RowRing<G, 2 * kReach + 1> gx(width, 0, scratch), gy(width, 0, scratch);
      const auto sums = array_of<3>([&](size_t) { return scratch.take<float>(width, kReach); });
      const RowRing<float, 3> scores(width, 1, scratch);
      const G* const zeros = scratch.take<G>(width);
      auto* const spare = scratch.take<uint32_t>(2 * width);
      if (begin == end) return;

      const ptrdiff_t first = area_.top + begin, last = area_.top + end;
      for (ptrdiff_t y = first - 1, next = std::max<ptrdiff_t>(y - kReach, 0); y <= last; ++y) {
        for (; next <= std::min(y + kReach, height - 1); ++next) gradients.write(next, gx[next], gy[next]);
        const auto block_of = [&](const auto& ring) {
          return array_of<2 * kReach + 1>([&](ptrdiff_t i) {
            const ptrdiff_t row = y - kReach + i, nearest = std::clamp<ptrdiff_t>(row, 0, height - 1);
            return row == nearest || outside_ == kNearest ? ring[nearest] : zeros;
          });
        };
        if (y >= 0 && y < height) {
          sum_down(block_of(gx), block_of(gy), sums);
          score(sums, scores[y]);
        } else {
          std::fill_n(scores[y], width, 0.0f);
        }
        if (y > first)
          corners.add<float>({scores[y - 2], scores[y - 1], scores[y]}, y - 1, area_, threshold_, true, spare);
      }
    });
  }

 private:
  using Block = std::array<const G*, 2 * kReach + 1>;
  using Sums = std::array<float*, 3>;

  static OPSERVE_INLINE auto read(const Block& rows, size_t at) {
    return array_of<2 * kReach + 1>([&](size_t i) OPSERVE_LAMBDA {
      if constexpr (sizeof(G) == 2)
        return to_f32(load_widened(rows[i] + at));
      else
        return to_f32(load<I32>(rows[i] + at));
    });
  }

  void sum_down(const Block gx, const Block gy, const Sums sums) const {
    const size_t width = source_.width;
    for (size_t at = 0; at < width; at += kLanes) {
      const auto x = read(gx, at), y = read(gy, at);
      const auto products = [](const auto& a, const auto& b) OPSERVE_LAMBDA {
        return sum_around<kReach>([&](int i) OPSERVE_LAMBDA { return a[kReach + i] * b[kReach + i]; });
      };
      store(sums[0] + at, products(x, x));
      store(sums[1] + at, products(y, y));
      store(sums[2] + at, products(x, y));
    }
    for (float* row : sums)
      outside_ == kNearest ? repeat_edges(row, width, 1, kReach) : void(std::fill_n(row + width, kReach, 0.0f));
  }

  void score(const Sums sums, float* scores) const {
    const F32 sensitivity = splat(sensitivity_), factor = splat(factor_);
    for (size_t at = 0, width = source_.width; at < width; at += kLanes) {
      const auto [a, b, c] = array_of<3>([&](size_t k) OPSERVE_LAMBDA {
        return sum_around<kReach>([&](int i) OPSERVE_LAMBDA { return load<F32>(sums[k] + at + i); });
      });
      store(scores + at, (a * b - c * c - sensitivity * ((a + b) * (a + b))) * factor);
    }
    scores[source_.width] = 0;
  }

  Plane source_;
  Area area_;
  Pair<Correlator> filters_;
  int outside_;
  float sensitivity_, factor_, threshold_;
};

const Kernel kHarris("harris", [](const Arguments& arguments) {
  return with_constant<1, 2, 3>(arguments.integer("block") / 2, [&](auto reach) {
    return arguments.size("width") < 7 ? make_launch<Harris<int16_t, reach()>>(arguments)
                                       : make_launch<Harris<int32_t, reach()>>(arguments);
  });
});

}  // namespace
}  // namespace opserve
