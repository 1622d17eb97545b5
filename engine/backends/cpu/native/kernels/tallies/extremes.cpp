// The least and the greatest value, how often each comes, and where first. One sweep finds the range of each piece.
// Only pieces that may hold an extreme are then counted, and only those with a wanted location are searched.
// Buffers: source; the value, count and locations of the least, and of the greatest; 16 bytes for each piece.
#include <atomic>

#include "kernels/common/rows.hpp"

namespace opserve {
namespace {

template <class T>
class Extremes final : public Launch {
 public:
  explicit Extremes(const Arguments& arguments)
      : size_(arguments.size("size")),
        piece_(arguments.size("piece")),
        capacity_(arguments.size("capacity")),
        shape_(converted<uint32_t>(arguments.integers("shape"))) {}

  void run(void* const* buffers, Workers& workers) const override {
    const auto* values = static_cast<const T*>(buffers[0]);
    auto* pieces = static_cast<Piece*>(buffers[7]);
    const size_t count = divide_up(size_, piece_), grain = 2 * kTaskBytes / sizeof(T) / piece_;
    std::atomic<bool> is_full = false;  // Nothing can beat the ends of the type, and many frames hold both.
    workers.for_ranges(count, grain, [&](size_t begin, size_t end) {
      Pair<T> so_far = kNone;
      for (size_t i = begin; i < end; ++i) {
        pieces[i] = {is_full ? kFull : range_of(values + i * piece_, length_of(i)), {}};
        if ((so_far = joined(so_far, pieces[i].range)) == kFull) is_full.store(true, std::memory_order_relaxed);
      }
    });
    Pair<T> ends = kNone;
    for (size_t i = 0; i < count; ++i) ends = joined(ends, pieces[i].range);
    workers.for_ranges(count, grain, [&](size_t begin, size_t end) {
      for (size_t i = begin; i < end; ++i) {
        if (pieces[i].range[0] == ends[0] || pieces[i].range[1] == ends[1])
          pieces[i].counts = counts_of(values + i * piece_, length_of(i), ends);
      }
    });
    for (size_t side : {0, 1}) {
      uint32_t found = 0;
      for (size_t i = 0, listed = 0; i < count; found += pieces[i++].counts[side]) {
        if (pieces[i].counts[side] && listed < capacity_)
          list(values, i, ends[side], listed, static_cast<uint32_t*>(buffers[3 + 3 * side]));
      }
      // Adding 0 turns −0 into 0.
      store<T>(buffers[1 + 3 * side], found ? ends[side] + T{} : Limits::quiet_NaN());
      store(buffers[2 + 3 * side], found);
    }
  }

 private:
  using V = Vec<T>;
  using Count = std::conditional_t<sizeof(T) == 1, uint8_t, std::conditional_t<sizeof(T) == 2, uint16_t, uint32_t>>;
  using Counts = Vec<Count>;
  using Limits = std::numeric_limits<T>;
  static constexpr size_t kCount = kLanesOf<T>, kMostTurns = 63;  // A byte can count four vectors that often.
  static constexpr Pair<T> kNone = {Limits::has_infinity ? Limits::infinity() : Limits::max(),
                                    Limits::has_infinity ? T(-Limits::infinity()) : Limits::min()};
  static constexpr Pair<T> kFull = {kNone[1], kNone[0]};

  struct Piece {
    Pair<T> range;
    Pair<uint32_t> counts;
  };

  static Pair<T> joined(Pair<T> a, Pair<T> b) { return {lesser(b[0], a[0]), greater(b[1], a[1])}; }

  size_t length_of(size_t piece) const { return std::min(piece_, size_ - piece * piece_); }

  // NaN loses every comparison.
  static Pair<T> range_of(const T* values, size_t length) {
    Pair<V> lows = {splat(kNone[0]), splat(kNone[0])}, highs = {splat(kNone[1]), splat(kNone[1])};
    size_t at = 0;
    for (; at + 4 * kCount <= length; at += 4 * kCount) {
      prefetch_span<4 * kVectorBytes>(values + at, stream_ahead());
      unrolled<4>([&](auto i) OPSERVE_LAMBDA {
        const V x = load<V>(values + at + i * kCount);
        lows[i % 2] = lesser(x, lows[i % 2]), highs[i % 2] = greater(x, highs[i % 2]);
      });
    }
    Pair<T> range = {merge_lanes<T>(lesser(lows[0], lows[1]), [](auto a, auto b) { return lesser(a, b); }),
                     merge_lanes<T>(greater(highs[0], highs[1]), [](auto a, auto b) { return greater(a, b); })};
    for (; at < length; ++at) range = joined(range, {load<T>(values + at), load<T>(values + at)});
    return range;
  }

  // No value lies outside `ends`.
  static Pair<uint32_t> counts_of(const T* values, size_t length, Pair<T> ends) {
    constexpr bool kWhole = std::is_integral_v<T>;
    if (kWhole && ends[0] == ends[1]) return {uint32_t(length), uint32_t(length)};
    // Comparing is slow on some cores. An integer that is clamped to one step within an end is that step, or the end,
    // so the sum of many tells how many were the end. It may wrap around.
    const V low = splat<T>(ends[0] + kWhole), high = splat<T>(ends[1] - kWhole);
    Pair<uint32_t> counts{};
    size_t at = 0;
    while (const size_t turns = std::min(kMostTurns, (length - at) / (4 * kCount))) {
      Counts of_least = Counts(low) * Count(4 * turns * kWhole),
             of_greatest = Counts(high) * Count(-4 * turns * kWhole);
      for (const size_t end = at + turns * 4 * kCount; at < end; at += 4 * kCount) {
        prefetch_span<4 * kVectorBytes>(values + at, stream_ahead());
        const auto x = quad([&](int i) { return load<V>(values + at + i * kCount); });
        const auto sum = [&](const auto& f) OPSERVE_LAMBDA { return (f(x[0]) + f(x[1])) + (f(x[2]) + f(x[3])); };
        of_least -= sum([&](V x) OPSERVE_LAMBDA { return kWhole ? Counts(lesser(x, low)) : Counts(x == low); });
        of_greatest += sum([&](V x) OPSERVE_LAMBDA { return kWhole ? Counts(greater(x, high)) : -Counts(x == high); });
      }
      counts[0] += total(of_least), counts[1] += total(of_greatest);
    }
    for (; at < length; ++at) {
      for (size_t side : {0, 1}) counts[side] += load<T>(values + at) == ends[side];
    }
    return counts;
  }

  static OPSERVE_INLINE uint32_t total(Counts counts) {
    auto sums = U32(counts);
    if constexpr (sizeof(T) == 1) sums = (sums & 0x00FF00FF) + (sums >> 8 & 0x00FF00FF);
    if constexpr (sizeof(T) <= 2) sums = (sums & 0xFFFF) + (sums >> 16);
    return sum_lanes<uint32_t>(sums);
  }

  // `columns` has a row of `capacity` for each axis, innermost first.
  void list(const T* values, size_t piece, T value, size_t& listed, uint32_t* columns) const {
    const auto add = [&](uint32_t index) {
      if (listed == capacity_) return;
      uint32_t* column = columns + listed++;
      for (size_t axis = shape_.size() - 1; axis > 0; index /= shape_[axis--], column += capacity_)
        *column = index % shape_[axis];
      *column = index;
    };
    size_t at = piece * piece_;
    const size_t end = at + length_of(piece);
    for (; at + kCount <= end && listed < capacity_; at += kCount) {
      for_each_set(load<V>(values + at) == value, [&](size_t byte) {
        if (byte % sizeof(T) == 0) add(at + byte / sizeof(T));
      });
    }
    for (; at < end && listed < capacity_; ++at) {
      if (load<T>(values + at) == value) add(at);
    }
  }

  size_t size_, piece_, capacity_;
  std::vector<uint32_t> shape_;
};

const Kernel kExtremes("extremes", [](const Arguments& arguments) {
  return with_type<uint8_t, int16_t, float>(
      arguments.text("dtype"), [&](auto stored) { return make_launch<Extremes<decltype(stored)>>(arguments); });
});

}  // namespace
}  // namespace opserve
