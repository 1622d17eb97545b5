// Exact sums and extremes of integers along an axis. The loops are plain ones that the compiler turns into vectors.
// Buffers: source, target.
#include "kernels/common/along.hpp"
#include "kernels/common/ranked.hpp"

namespace opserve {
namespace {

constexpr size_t kStrip = 256;

// Ties go to the even neighbour.
int64_t rounded_quotient(int64_t sum, int64_t count) {
  const int64_t size = std::abs(sum), whole = size / count;
  const int64_t rounded = whole + (2 * (size % count) + (whole & 1) > count);
  return sum < 0 ? -rounded : rounded;
}

template <class T>
class ReduceIntegers final : public Launch {
 public:
  explicit ReduceIntegers(const Arguments& arguments) : along_(arguments), operation_(arguments.text("operation")) {}

  void run(void* const* buffers, Workers& workers) const override {
    using Limits = std::numeric_limits<T>;
    const auto same = [](auto x) { return x; };
    if (operation_ == "MIN")
      return fold(
          buffers, workers, Limits::max(), [](T a, T x, size_t) { return std::min(a, x); }, same);
    if (operation_ == "MAX")
      return fold(
          buffers, workers, Limits::min(), [](T a, T x, size_t) { return std::max(a, x); }, same);
    if constexpr (sizeof(T) == 8) {
      reduce_wide(buffers, workers);
    } else {
      reduce_narrow(buffers, workers);
    }
  }

 private:
  void reduce_wide(void* const* buffers, Workers& workers) const {
    using Total = __int128_t;
    const auto clamped = [](Total total) { return T(std::clamp<Total>(total, INT64_MIN, INT64_MAX)); };
    if (operation_ == "SUM")
      return fold(
          buffers, workers, Total{0}, [](Total sum, T x, size_t) { return sum + x; }, clamped);
    if (operation_ == "PROD") {
      // A product that has saturated keeps its sign, and only a zero brings it back.
      const auto multiply = [](Total product, T x, size_t) {
        return std::clamp<Total>(product * x, INT64_MIN, -Total{INT64_MIN});
      };
      return fold(buffers, workers, Total{1}, multiply, clamped);
    }
    const auto find = [sign = operation_ == "ARG_MAX" ? 1 : -1](Total best, T x, size_t at) {
      return std::max(best, Total{x} * sign * (int64_t{1} << 31) + ranked(0, at));
    };
    fold(buffers, workers, std::numeric_limits<Total>::min(), find, [](Total best) { return index_of(best); });
  }

  void reduce_narrow(void* const* buffers, Workers& workers) const {
    using Limits = std::numeric_limits<T>;
    const auto clamped = [](int64_t sum) { return T(std::clamp<int64_t>(sum, Limits::min(), Limits::max())); };
    const auto add = [](int64_t sum, T x, size_t) { return sum + x; };
    const auto find = [](int64_t sign) {
      return [=](int64_t best, T x, size_t at) { return std::max(best, ranked(sign * x, at)); };
    };
    const auto index = [](int64_t best) { return index_of(best); };

    if (operation_ == "SUM") return fold(buffers, workers, int64_t{0}, add, clamped);
    if (operation_ == "MEAN") {
      return fold(buffers, workers, int64_t{0}, add,
                  [&](int64_t sum) { return T(rounded_quotient(sum, along_.length)); });
    }
    if (operation_ == "SUM_SQUARE") {
      const auto add_square = [](int64_t sum, T x, size_t) {
        const int64_t bounded = std::clamp<int64_t>(x, -65536, 65536);  // A larger one saturates the result too.
        return sum + bounded * bounded;
      };
      return fold(buffers, workers, int64_t{0}, add_square, clamped);
    }
    fold(buffers, workers, INT64_MIN, find(operation_ == "ARG_MAX" ? 1 : -1), index);
  }
  template <class Total, class Take, class Finish>
  void fold(void* const* buffers, Workers& workers, Total start, const Take& take, const Finish& finish) const {
    along_.for_each_strip(workers, kStrip, [&](size_t item, size_t column, size_t count) {
      const size_t length = along_.length, inner = along_.inner;
      const T* in = static_cast<const T*>(buffers[0]) + item * length * inner + column;
      auto* out = static_cast<decltype(finish(start))*>(buffers[1]) + item * inner + column;
      if (inner == 1) {
        Total total = start;
        for (size_t at = 0; at < length; ++at) total = take(total, load<T>(in + at), at);
        return store(out, finish(total));
      }
      Total totals[kStrip];
      std::fill_n(totals, count, start);
      for (size_t row = 0; row < length; ++row) {
        for (size_t i = 0; i < count; ++i) totals[i] = take(totals[i], load<T>(in + row * inner + i), row);
      }
      for (size_t i = 0; i < count; ++i) store(out + i, finish(totals[i]));
    });
  }

  Along along_;
  std::string operation_;
};

const Kernel kReduceIntegers("reduce_integers", [](const Arguments& arguments) {
  return with_type<uint8_t, int8_t, uint16_t, int16_t, uint32_t, int32_t, int64_t>(
      arguments.text("dtype"), [&](auto element) { return make_launch<ReduceIntegers<decltype(element)>>(arguments); });
});

}  // namespace
}  // namespace opserve
