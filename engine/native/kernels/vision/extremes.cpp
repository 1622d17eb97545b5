// The least and the greatest value, how often each comes, and where first. Each piece of the source is swept once for
// its extremes, and again from the cache to count them. Only the pieces that hold a wanted location are read later.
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
      for (size_t i = begin; i < end; ++i) pieces[i] = sweep(values + i * piece_, length_of(i), best);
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
        if (pieces[i][side].value == all.value)
          list(values, i, all.value, listed, static_cast<uint32_t*>(buffers[3 + 3 * side]));
      }
    }
  }

 private:
  using V = Vec<T>;
  using Limits = std::numeric_limits<T>;
  static constexpr size_t kCount = kLanesOf<T>;
  static constexpr Pair<T> kNone = {Limits::has_infinity ? Limits::infinity() : Limits::max(),
                                    Limits::has_infinity ? T(-Limits::infinity()) : Limits::min()};

  struct Found {
    T value;
    uint32_t count;
  };

  size_t length_of(size_t piece) const { return std::min(piece_, size_ - piece * piece_); }

  // NaN loses every comparison. Extremes that do not reach the `best` so far are not counted.
  static Pair<Found> sweep(const T* values, size_t length, Pair<T>& best) {
    const size_t whole = length / (4 * kCount) * (4 * kCount);
    auto lows = quad([](int) { return splat(kNone[0]); }), highs = quad([](int) { return splat(kNone[1]); });
    for (size_t at = 0; at < whole; at += 4 * kCount) {
      prefetch_span<4 * kVectorBytes>(values + at, kPrefetchBytes);
      unrolled<4>([&](auto i) OPSERVE_LAMBDA {
        const V x = load<V>(values + at + i * kCount);
        lows[i] = lesser(x, lows[i]), highs[i] = greater(x, highs[i]);
      });
    }
    T low = kNone[0], high = kNone[1];
    for (T x : bits_as<std::array<T, kCount>>(lesser(lesser(lows[0], lows[1]), lesser(lows[2], lows[3]))))
      low = lesser(x, low);
    for (T x : bits_as<std::array<T, kCount>>(greater(greater(highs[0], highs[1]), greater(highs[2], highs[3]))))
      high = greater(x, high);
    for (size_t at = whole; at < length; ++at)
      low = lesser(load<T>(values + at), low), high = greater(load<T>(values + at), high);
    best = {lesser(low, best[0]), greater(high, best[1])};
    return {Found{low, low == best[0] ? occurrences(values, length, low) : 0},
            Found{high, high == best[1] ? occurrences(values, length, high) : 0}};
  }

  static uint32_t occurrences(const T* values, size_t length, T value) {
    using Count = std::conditional_t<sizeof(T) == 1, uint8_t, std::conditional_t<sizeof(T) == 2, uint16_t, uint32_t>>;
    uint32_t total = 0;
    size_t at = 0;
    while (at + 4 * kCount <= length) {
      Quad<Vec<Count>> counts{};
      for (const size_t last = std::min(length - 4 * kCount, at + 62 * 4 * kCount); at <= last; at += 4 * kCount) {
        counts = quad([&](int i) { return load<V>(values + at + i * kCount) == value ? counts[i] + 1 : counts[i]; });
      }
      for (Count lane : bits_as<std::array<Count, kCount>>(counts[0] + counts[1] + counts[2] + counts[3]))
        total += lane;
    }
    for (; at < length; ++at) total += load<T>(values + at) == value;
    return total;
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
