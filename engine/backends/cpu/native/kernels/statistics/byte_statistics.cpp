// The mean and standard deviation of each channel of interleaved bytes, from exact integer sums.
// `wanted` lists the channels to report. A real value is `scale` · (stored − `offset`).
// Buffers: input, mean, stddev, sum, sum_squared.
#include <cmath>

#include "kernels/common/reduce.hpp"
#include "kernels/statistics/window.hpp"

namespace opserve {
namespace {

template <int K>
struct Totals {
  uint64_t sums[K] = {}, squares[K] = {};

  void merge(const Totals& other) {
    for (int c = 0; c < K; ++c) sums[c] += other.sums[c], squares[c] += other.squares[c];
  }
};

OPSERVE_INLINE uint64_t sum_wide(U32 lanes) {
  const U64 pairs = bits_as<U64>(lanes);
  return sum_lanes<uint64_t>((pairs & 0xFFFFFFFF) + (pairs >> 32));
}

// Flipping the top bit maps signed bytes onto unsigned ones, 128 higher.
template <int K, uint8_t kFlip>
Totals<K> sum_bytes(const uint8_t* image, const Window& window, size_t begin, size_t end) {
  // Independent sums hide the latency of the additions.
  constexpr int kSets = 4 / K;
  constexpr size_t kGroup = K * kVectorBytes;
  ByteSums lanes[kSets][K];
  const auto take = [&](int set, const uint8_t* from) {
    const auto channels = load_channels<K>(from);
    for (int c = 0; c < K; ++c) lanes[set][c].add(channels[c] ^ kFlip);
  };
  window.for_each_span(begin, end, [&](size_t at, size_t count) {
    const uint8_t* from = image + at;
    for (; count >= kSets * kGroup; count -= kSets * kGroup, from += kSets * kGroup) {
      prefetch_span<kSets * kGroup>(from, stream_ahead());
      for (int set = 0; set < kSets; ++set) take(set, from + set * kGroup);
    }
    for (; count >= kGroup; count -= kGroup, from += kGroup) take(0, from);
    if (count) {
      uint8_t padded[kGroup];
      std::memset(padded, kFlip, kGroup);
      std::memcpy(padded, from, count);
      take(0, padded);
    }
  });
  Totals<K> totals;
  for (int set = 0; set < kSets; ++set) {
    for (int c = 0; c < K; ++c) {
      totals.sums[c] += sum_wide(lanes[set][c].sums);
      totals.squares[c] += sum_wide(lanes[set][c].squares);
    }
  }
  return totals;
}

template <int K, uint8_t kFlip>
class ByteStatistics final : public Launch {
 public:
  explicit ByteStatistics(const Arguments& arguments)
      : window_(arguments),
        wanted_(arguments.integers("wanted")),
        scale_(arguments.real("scale")),
        offset_(arguments.real("offset") + kFlip) {}

  void run(void* const* buffers, Workers& workers) const override {
    const auto* image = static_cast<const uint8_t*>(buffers[0]);
    // No lane of ByteSums can overflow within this many bytes, even if every row ends in a partial vector.
    const size_t batch = kByteSumsCapacity / 2 * std::min(window_.width, K * kVectorBytes);
    const auto totals = reduce_ranges(workers, window_.size(), K * kTaskBytes, [&](size_t begin, size_t end) {
      Totals<K> part;
      for (size_t at = begin; at < end; at += batch) {
        part.merge(sum_bytes<K, kFlip>(image, window_, at, std::min(end, at + batch)));
      }
      return part;
    });
    const uint64_t count = window_.size() / K;
    for (size_t i = 0; i < wanted_.size(); ++i) {
      const uint64_t sum = totals.sums[wanted_[i]], squares = totals.squares[wanted_[i]];
      // Sum the squares around the whole part of the mean: that is exact, and leaves little to cancel.
      const uint64_t whole = sum / count, rest = sum % count;
      const double fraction = static_cast<double>(rest) / count;
      const double variance = (squares - whole * (sum + rest) - rest * fraction) / count;
      store<float>(static_cast<float*>(buffers[1]) + i, (whole - offset_ + fraction) * scale_);
      store<float>(static_cast<float*>(buffers[2]) + i, std::sqrt(variance) * scale_);
      store(static_cast<uint64_t*>(buffers[3]) + i, sum);
      store(static_cast<uint64_t*>(buffers[4]) + i, squares);
    }
  }

 private:
  Window window_;
  std::vector<int64_t> wanted_;
  double scale_, offset_;
};

const Kernel kByteStatistics("byte_statistics", [](const Arguments& arguments) {
  if (arguments.text("dtype") == dtype_name<int8_t>()) return make_launch<ByteStatistics<1, 0x80>>(arguments);
  return with_constant<1, 2, 3, 4>(
      arguments.size("channels"), [&](auto channels) { return make_launch<ByteStatistics<channels(), 0>>(arguments); });
});

}  // namespace
}  // namespace opserve
