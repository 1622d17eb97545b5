// Exact arithmetic on two integer tensors, and work on their bits.
#include "kernels/pointwise/binary.hpp"

namespace opserve {
namespace {

// A signed type of twice the size, and its unsigned twin.
template <size_t kBytes>
using Wider = std::tuple_element_t<__builtin_ctz(kBytes), std::tuple<int16_t, int32_t, int64_t, __int128_t>>;
template <size_t kBytes>
using WiderUnsigned =
    std::tuple_element_t<__builtin_ctz(kBytes), std::tuple<uint16_t, uint32_t, uint64_t, __uint128_t>>;

template <class T>
struct Exact {
  using Sum = Wider<sizeof(T)>;
  using Square = WiderUnsigned<sizeof(T)>;
  using Product = std::conditional_t<std::is_signed_v<T>, Sum, Square>;
  using Bits = std::make_unsigned_t<T>;

  static Sum add(T a, T b) { return Sum(a) + b; }
  static Sum subtract(T a, T b) { return Sum(a) - b; }
  static Product multiply(T a, T b) { return Product(a) * b; }
  static T least(T a, T b) { return std::min(a, b); }
  static T greatest(T a, T b) { return std::max(a, b); }
  static Sum distance(T a, T b) { return Sum(greatest(a, b)) - least(a, b); }
  static Square squared_distance(T a, T b) { return Square(distance(a, b)) * Square(distance(a, b)); }
  static Product prelu(T a, T b) { return a > 0 ? a : multiply(a, b); }

  static Sum divide(T a, T b) { return b ? Sum(a) / b : 0; }
  static T remainder(T a, T b) { return b ? Sum(a) % b : 0; }
  static bool rounds_up(T a, T b) { return remainder(a, b) && (a > 0) != (b > 0); }
  static Sum floor_divide(T a, T b) { return divide(a, b) - rounds_up(a, b); }
  static T modulo(T a, T b) { return remainder(a, b) + (rounds_up(a, b) ? b : 0); }

  static T power(T a, T b) {
    if (Sum(b) < 0 && a != 1 && a != T(-1)) return 0;
    uint64_t result = 1, square = a;
    for (Bits bits = b; bits; bits /= 2, square *= square) result *= bits % 2 ? square : 1;
    return result;
  }

  static T both(T a, T b) { return a & b; }
  static T either(T a, T b) { return a | b; }
  static T differing(T a, T b) { return a ^ b; }
  static T shift_left(T a, T b) { return Bits(b) < 8 * sizeof(T) ? Bits(a) << b : 0; }
  static T shift_right(T a, T b) { return Bits(b) < 8 * sizeof(T) ? a >> b : -T(Sum(a) < 0); }
};

template <class T, auto kFunction>
void combine_integers(const void* a, const void* b, void* out, size_t count, bool wrap) {
  using Result = decltype(kFunction(0, 0));
  using Limits = std::numeric_limits<Result>;
  const Result low = wrap || !Limits::is_signed ? Limits::min() : Result(std::numeric_limits<T>::min());
  const Result high = wrap ? Limits::max() : std::numeric_limits<T>::max();
  for_each_pair<T, T>(a, b, out, count, [=](T x, T y) { return std::min(std::max(kFunction(x, y), low), high); });
}

template <class T>
LaunchPointer make_integer_pointwise(const Arguments& arguments) {
  using Signless = Exact<std::make_unsigned_t<T>>;
  using Bits = typename Signless::Bits;
  const std::map<std::string, typename BinaryOf<T>::Loop> loops = {
      {"ADD", combine_integers<T, Exact<T>::add>},
      {"SUB", combine_integers<T, Exact<T>::subtract>},
      {"MUL", combine_integers<T, Exact<T>::multiply>},
      {"MIN", combine_integers<T, Exact<T>::least>},
      {"MAX", combine_integers<T, Exact<T>::greatest>},
      {"ABS_DIFF", combine_integers<T, Exact<T>::distance>},
      {"SQUARED_DIFF", combine_integers<T, Exact<T>::squared_distance>},
      {"PRELU", combine_integers<T, Exact<T>::prelu>},
      {"DIV", combine_integers<T, Exact<T>::divide>},
      {"FLOOR_DIV", combine_integers<T, Exact<T>::floor_divide>},
      {"MOD", combine_integers<T, Exact<T>::modulo>},
      {"FMOD", combine_integers<T, Exact<T>::remainder>},
      {"POWER", combine_integers<T, Exact<T>::power>},
      {"AND", combine_integers<Bits, Signless::both>},
      {"OR", combine_integers<Bits, Signless::either>},
      {"XOR", combine_integers<Bits, Signless::differing>},
      {"LEFT_SHIFT", combine_integers<Bits, Signless::shift_left>},
      {"RIGHT_SHIFT", combine_integers<T, Exact<T>::shift_right>},
  };
  return std::make_unique<BinaryOf<T>>(arguments, loops.at(arguments.text("operation")), sizeof(T));
}

const Kernel kIntegerPointwise("integer_pointwise", [](const Arguments& arguments) {
  return with_type<uint8_t, int8_t, uint16_t, int16_t, uint32_t, int32_t, uint64_t, int64_t>(
      arguments.text("dtype"), [&](auto element) { return make_integer_pointwise<decltype(element)>(arguments); });
});

}  // namespace
}  // namespace opserve
