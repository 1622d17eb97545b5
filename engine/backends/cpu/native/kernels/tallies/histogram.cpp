// Counts the 256 values of an image, and turns the counts into bins or into the table that equalizes it.
// Buffers: source, target.
#include <atomic>
#include <numeric>

#include "kernels/common/rows.hpp"

namespace opserve {
namespace {

using Counts = std::array<uint32_t, 256>;

class CountValues final : public Launch {
 public:
  explicit CountValues(const Arguments& arguments) : source_(arguments, "source") {}

  void run(void* const* buffers, Workers& workers) const override {
    std::array<std::atomic<uint32_t>, 256> totals{};
    workers.for_ranges(source_.height, band_rows(source_.width, 1), [&](size_t begin, size_t end) {
      // Equal neighbours would wait for each other in one table. The gap keeps tables from lying 4 KiB apart.
      uint32_t tables[8][256 + 16] = {};
      for (size_t y = begin; y < end; ++y) {
        const uint8_t *at = source_.row(buffers[0], y), *const stop = at + source_.width;
        for (size_t turns = source_.width / 16; turns; --turns, at += 16) {
          prefetch_span<1>(at, stream_ahead());
          const auto words = load<Quad<uint32_t>>(at);
          unrolled<16>([&](auto i) OPSERVE_LAMBDA { ++tables[i % 8][uint8_t(words[i / 4] >> i % 4 * 8)]; });
        }
        for (; at != stop; ++at) ++tables[0][*at];
      }
      for (size_t value = 0; value < 256; ++value) {
        for (size_t k = 1; k < 8; ++k) tables[0][value] += tables[k][value];
      }
      for (size_t value = 0; value < 256; ++value) totals[value].fetch_add(tables[0][value], std::memory_order_relaxed);
    });
    std::copy(totals.begin(), totals.end(), static_cast<uint32_t*>(buffers[1]));
  }

 private:
  Plane source_;
};

class Rebin final : public Launch {
 public:
  explicit Rebin(const Arguments& arguments) : firsts_(arguments.integers("firsts")) {}

  void run(void* const* buffers, Workers&) const override {
    const auto counts = load<Counts>(buffers[0]);
    for (size_t bin = 0; bin + 1 < firsts_.size(); ++bin) {
      static_cast<uint32_t*>(buffers[1])[bin] =
          std::accumulate(counts.begin() + firsts_[bin], counts.begin() + firsts_[bin + 1], 0u);
    }
  }

 private:
  std::vector<int64_t> firsts_;
};

class Equalize final : public Launch {
 public:
  explicit Equalize(const Arguments&) {}

  void run(void* const* buffers, Workers&) const override {
    auto up_to = load<Counts>(buffers[0]);
    std::partial_sum(up_to.begin(), up_to.end(), up_to.begin());
    const uint64_t darkest = *std::upper_bound(up_to.begin(), up_to.end(), 0u), others = up_to.back() - darkest;
    for (size_t value = 0; value < 256; ++value) {
      const uint64_t below = std::max<uint64_t>(up_to[value], darkest) - darkest;
      static_cast<uint8_t*>(buffers[1])[value] = others ? (510 * below + others) / (2 * others) : value;
    }
  }
};

const Kernel kCountValues("count_values", make_launch<CountValues>);
const Kernel kRebin("rebin", make_launch<Rebin>);
const Kernel kEqualize("equalize", make_launch<Equalize>);

}  // namespace
}  // namespace opserve
