// Exact arithmetic on two integer tensors. The loops are plain ones that the compiler turns into vectors.
// Buffers: target, a, b.
#include "kernels/pointwise/broadcast.hpp"

namespace opserve {
namespace {

template <class T>
using Wider = std::conditional_t<sizeof(T) == 1, int16_t, std::conditional_t<sizeof(T) == 2, int32_t, int64_t>>;

template <class T>
struct Exact {
  using Sum = Wider<T>;
  using Product = std::conditional_t<std::is_signed_v<T>, Sum, std::make_unsigned_t<Sum>>;

  static Sum add(T a, T b) { return Sum(a) + b; }
  static Sum subtract(T a, T b) { return Sum(a) - b; }
  static Product multiply(T a, T b) { return Product(a) * b; }
  static T least(T a, T b) { return std::min(a, b); }
  static T greatest(T a, T b) { return std::max(a, b); }
  static Sum distance(T a, T b) { return Sum(greatest(a, b)) - least(a, b); }
  static Product prelu(T a, T b) { return a > 0 ? a : multiply(a, b); }
  static Sum divide(T a, T b) { return b ? Sum(a) / b : 0; }
  static T power(T a, T b) {
    if (Sum(b) < 0 && std::abs(Sum(a)) != 1) return 0;
    uint32_t result = 1, square = a;
    for (uint32_t bits = b; bits; bits /= 2, square *= square) result *= bits % 2 ? square : 1;
    return result;
  }
};

template <class T, auto kFunction>
void combine_integers(const T* __restrict a, const T* __restrict b, T* __restrict out, size_t count, bool wrap) {
  using Result = decltype(kFunction(0, 0));
  const Result low = wrap ? std::numeric_limits<Result>::min() : std::numeric_limits<T>::min();
  const Result high = wrap ? std::numeric_limits<Result>::max() : std::numeric_limits<T>::max();
  for (size_t i = 0; i < count; ++i) {
    store(out + i, T(std::min(std::max(kFunction(load<T>(a + i), load<T>(b + i)), low), high)));
  }
}

template <class T>
class IntegerPointwise final : public Launch {
 public:
  explicit IntegerPointwise(const Arguments& arguments)
      : tiling_(arguments),
        a_(tiling_, arguments.integers("input0_strides")),
        b_(tiling_, arguments.integers("input1_strides")),
        wrap_(arguments.size("wrap")) {
    const std::map<std::string, Combine> loops = {
        {"ADD", combine_integers<T, Exact<T>::add>},      {"SUB", combine_integers<T, Exact<T>::subtract>},
        {"MUL", combine_integers<T, Exact<T>::multiply>}, {"MIN", combine_integers<T, Exact<T>::least>},
        {"MAX", combine_integers<T, Exact<T>::greatest>}, {"ABS_DIFF", combine_integers<T, Exact<T>::distance>},
        {"PRELU", combine_integers<T, Exact<T>::prelu>},  {"DIV", combine_integers<T, Exact<T>::divide>},
        {"POWER", combine_integers<T, Exact<T>::power>},
    };
    combine_ = loops.at(arguments.text("operation"));
  }

  void run(void* const* buffers, Workers& workers) const override {
    const auto in = [&](int which) {
      return [=](size_t at, size_t, T*) { return static_cast<const T*>(buffers[which]) + at; };
    };
    tiling_.share_out(workers, [&](size_t begin, size_t end) {
      Staged<T> a, b;
      tiling_.for_each_tile(begin, end, [&](const Tiling::Tile& tile) {
        combine_(a_.fetch(tile, a, in(1)), b_.fetch(tile, b, in(2)), static_cast<T*>(buffers[0]) + tile.first,
                 tile.count, wrap_);
      });
    });
  }

 private:
  using Combine = void (*)(const T*, const T*, T*, size_t, bool);

  Tiling tiling_;
  Operand a_, b_;
  bool wrap_;
  Combine combine_;
};

const Kernel kIntegerPointwise("integer_pointwise", [](const Arguments& arguments) {
  return with_type<uint8_t, int8_t, uint16_t, int16_t, uint32_t, int32_t>(arguments.text("dtype"), [&](auto element) {
    return make_launch<IntegerPointwise<decltype(element)>>(arguments);
  });
});

}  // namespace
}  // namespace opserve
