// The next level of a pyramid that halves a grey image: a 5×5 Gaussian, at every other column from `first` on.
// Buffers: source, target.
#include "kernels/common/borders.hpp"

namespace opserve {
namespace {

// 1 4 6 4 1. Twice over, it takes bytes to just under 2^16.
OPSERVE_INLINE UWords smoothed(const std::array<UWords, 5>& x) { return x[0] + x[4] + (x[1] + x[3]) * 4 + x[2] * 6; }

class Halve final : public Launch {
 public:
  explicit Halve(const Arguments& arguments)
      : source_(arguments, "source"),
        target_(arguments, "target"),
        kept_rows_(arguments.integers("kept_rows")),
        first_(arguments.integer("first")),
        outside_(arguments.integer("outside")) {}

  void run(void* const* buffers, Workers& workers) const override {
    for_bands(workers, target_.height, 2 * source_.width, 16, [&](Scratch& scratch, size_t begin, size_t end) {
      BorderedRows<uint8_t> rows(source_, buffers[0], 5, 2, outside_, scratch);
      // The sums down the columns that are kept, and down those to their right, from the one before the first.
      uint16_t *const kept = scratch.take<uint16_t>(target_.width + 2), *const between =
                                                                            scratch.take<uint16_t>(target_.width + 2);
      for (size_t y = begin; y < end; ++y) {
        const auto five = array_of<5>([&](size_t i) { return rows[kept_rows_[y] - 2 + i] + first_ - 2; });
        for (size_t x = 0, count = target_.width + 2; x < count; x += kWords) {
          const auto pairs = array_of<5>([&](size_t i) OPSERVE_LAMBDA { return load<UWords>(five[i] + 2 * x); });
          const UWords high = smoothed(array_of<5>([&](size_t i) OPSERVE_LAMBDA { return pairs[i] >> 8; }));
          store(kept + x, smoothed(pairs) - (high << 8));
          store(between + x, high);
        }
        fill_row(target_.row(buffers[1], y), target_.width, [kept, between](size_t at) OPSERVE_LAMBDA {
          const auto half = [&](size_t x) OPSERVE_LAMBDA {
            const auto column = [&](size_t i)
                                    OPSERVE_LAMBDA { return load<UWords>((i % 2 ? between : kept) + x + i / 2); };
            return Words(smoothed(array_of<5>(column)) >> 8);
          };
          return narrow(half(at), half(at + kWords));
        });
      }
    });
  }

 private:
  Plane source_, target_;
  std::vector<int64_t> kept_rows_;
  int first_, outside_;
};

const Kernel kHalve("halve", make_launch<Halve>);

}  // namespace
}  // namespace opserve
