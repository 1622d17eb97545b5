// The least and the greatest value, how often each comes, and where first. A sweep of a piece counts the extremes found
// so far, and is repeated from the cache if it finds better ones. Only pieces with a wanted location are read later.
// Buffers: source; the value, count and locations of the least, and of the greatest; 16 bytes for each piece.
#include "kernels/vision/rows.hpp"

namespace opserve {
namespace {

template <class T>
class Extremes final : public Step {
 public:
  explicit Extremes(const Arguments& arguments)
      : size_(arguments.size("size")),
        piece_(arguments.size("piece")),
        capacity_(arguments.size("capacity")),
        shape_(converted<uint32_t>(arguments.integers("shape"))) {}

  void run(void* const* buffers, Workers& workers) const override {
    const auto* values = static_cast<const T*>(buffers[0]);
    auto* pieces = static_cast<Pair<Found>*>(buffers[7]);
    const size_t count = divide_up(size_, piece_);
    workers.for_ranges(count, 2 * kTaskBytes / sizeof(T) / piece_, [&](size_t begin, size_t end) {
      Pair<T> best = kNone;
      for (size_t i = begin; i < end; ++i) {
        while (!sweep(values + i * piece_, length_of(i), best, pieces[i])) continue;
      }
    });
    for (size_t side : {0, 1}) {
      Found all{kNone[side], 0};
      for (size_t i = 0; i < count; ++i) {
        const Found& found = pieces[i][side];
        if (side ? found.value > all.value : found.value < all.value) all = {found.value, 0};
        if (found.value == all.value) all.count += found.count;
      }
      // Adding 0 turns −0 into 0.
      store<T>(buffers[1 + 3 * side], all.count ? all.value + T{} : std::numeric_limits<T>::quiet_NaN());
      store(buffers[2 + 3 * side], all.count);
      for (size_t i = 0, listed = 0; i < count && listed < capacity_; ++i) {
        if (pieces[i][side].value == all.value && pieces[i][side].count)
          list(values, i, all.value, listed, static_cast<uint32_t*>(buffers[3 + 3 * side]));
      }
    }
  }

 private:
  using V = Vec<T>;
  using Limits = std::numeric_limits<T>;
  static constexpr size_t kCount = kLanesOf<T>, kMostTurns = 63;  // A byte can count four vectors that often.
  static constexpr Pair<T> kNone = {Limits::has_infinity ? Limits::infinity() : Limits::max(),
                                    Limits::has_infinity ? T(-Limits::infinity()) : Limits::min()};

  struct Found {
    T value;
    uint32_t count;
  };

  size_t length_of(size_t piece) const { return std::min(piece_, size_ - piece * piece_); }

  // Counts `best`, or else improves it and returns false. NaN loses every comparison.
  static bool sweep(const T* values, size_t length, Pair<T>& best, Pair<Found>& found) {
    using Count = std::conditional_t<sizeof(T) == 1, uint8_t, std::conditional_t<sizeof(T) == 2, uint16_t, uint32_t>>;
    const V least = splat(best[0]), greatest = splat(best[1]);
    Pair<V> lows = {least, least}, highs = {greatest, greatest};
    found = {Found{best[0], 0}, Found{best[1], 0}};
    size_t at = 0;
    while (at + 4 * kCount <= length) {
      Pair<Vec<Count>> of_least{}, of_greatest{};
      for (const size_t last = std::min(length - 4 * kCount, at + kMostTurns * 4 * kCount - 1); at <= last;
           at += 4 * kCount) {
        prefetch_span<4 * kVectorBytes>(values + at, kPrefetchBytes);
        const auto x = quad([&](int i) { return load<V>(values + at + i * kCount); });
        unrolled<4>([&](auto i) OPSERVE_LAMBDA {
          of_least[i % 2] = x[i] == least ? of_least[i % 2] + 1 : of_least[i % 2];
          of_greatest[i % 2] = x[i] == greatest ? of_greatest[i % 2] + 1 : of_greatest[i % 2];
          lows[i % 2] = lesser(x[i], lows[i % 2]), highs[i % 2] = greater(x[i], highs[i % 2]);
        });
      }
      for (size_t side : {0, 1}) {
        const auto& counts = side ? of_greatest : of_least;
        for (Count lane : bits_as<std::array<Count, kCount>>(counts[0] + counts[1])) {
          found[side].count += lane;
        }
      }
    }
    const auto take = [&](T a, T b) { best = {lesser(a, best[0]), greater(b, best[1])}; };
    const V low = lesser(lows[0], lows[1]), high = greater(highs[0], highs[1]);
    if (any(I32((low != least) | (high != greatest)))) {
      for (size_t lane = 0; lane < kCount; ++lane) take(low[lane], high[lane]);
    }
    for (; at < length; ++at) {
      const T x = load<T>(values + at);
      take(x, x);
      for (Found& side : found) side.count += x == side.value;
    }
    return best[0] == found[0].value && best[1] == found[1].value;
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
    for (; at + kCount <= end; at += kCount) {
      for_each_set(load<V>(values + at) == value, [&](size_t byte) {
        if (byte % sizeof(T) == 0) add(at + byte / sizeof(T));
      });
    }
    for (; at < end; ++at) {
      if (load<T>(values + at) == value) add(at);
    }
  }

  size_t size_, piece_, capacity_;
  std::vector<uint32_t> shape_;
};

const Kernel kExtremes("extremes", [](const Arguments& arguments) {
  return with_type<uint8_t, int16_t, float>(
      arguments.text("dtype"), [&](auto stored) { return make_step<Extremes<decltype(stored)>>(arguments); });
});

}  // namespace
}  // namespace opserve
