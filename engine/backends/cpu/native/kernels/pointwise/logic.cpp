// Comparisons, logic on their results, and choices by them.
#include <functional>

#include "kernels/pointwise/binary.hpp"

namespace opserve {
namespace {

template <class T, class Relation>
void compare(const void* a, const void* b, void* out, size_t count, bool) {
  for_each_pair<T, uint8_t>(a, b, out, count, Relation());
}

template <class Operation>
void join_flags(const void* a, const void* b, void* out, size_t count, bool) {
  for_each_pair<uint8_t, uint8_t>(a, b, out, count, [](uint8_t x, uint8_t y) { return Operation()(x != 0, y != 0); });
}

template <class T>
LaunchPointer make_comparison(const Arguments& arguments) {
  const std::map<std::string, typename BinaryOf<T>::Loop> loops = {
      {"EQUAL", compare<T, std::equal_to<T>>},    {"NOT_EQUAL", compare<T, std::not_equal_to<T>>},
      {"LESS", compare<T, std::less<T>>},         {"LESS_EQUAL", compare<T, std::less_equal<T>>},
      {"AND", join_flags<std::bit_and<uint8_t>>}, {"OR", join_flags<std::bit_or<uint8_t>>},
      {"XOR", join_flags<std::bit_xor<uint8_t>>},
  };
  return std::make_unique<BinaryOf<T>>(arguments, loops.at(arguments.text("operation")), 1);
}

const Kernel kCompare("compare", [](const Arguments& arguments) {
  return with_type<float, uint8_t, int8_t, uint16_t, int16_t, uint32_t, int32_t, uint64_t, int64_t>(
      arguments.text("dtype"), [&](auto element) { return make_comparison<decltype(element)>(arguments); });
});

// Buffers: target, condition, x, y.
template <class T>
class Select final : public Launch {
 public:
  explicit Select(const Arguments& arguments)
      : tiling_(arguments),
        condition_(tiling_, arguments.integers("input0_strides")),
        x_(tiling_, arguments.integers("input1_strides")),
        y_(tiling_, arguments.integers("input2_strides")) {}

  void run(void* const* buffers, Workers& workers) const override {
    tiling_.share_out(workers, [&](size_t begin, size_t end) {
      Staged<uint8_t> condition;
      Staged<T> x, y;
      tiling_.for_each_tile(begin, end, [&](const Tiling::Tile& tile) {
        choose(condition_.fetch_stored(tile, condition, buffers[1]), x_.fetch_stored(tile, x, buffers[2]),
               y_.fetch_stored(tile, y, buffers[3]), static_cast<T*>(buffers[0]) + tile.first, tile.count);
      });
    });
  }

 private:
  static void choose(const uint8_t* __restrict condition, const T* __restrict x, const T* __restrict y,
                     T* __restrict out, size_t count) {
    for (size_t i = 0; i < count; ++i) {
      const T first = load<T>(x + i), second = load<T>(y + i);
      out[i] = condition[i] ? first : second;
    }
  }

  Tiling tiling_;
  Operand condition_, x_, y_;
};

const Kernel kSelect("select", [](const Arguments& arguments) {
  return with_size(arguments.size("itemsize"),
                   [&](auto bits) { return make_launch<Select<decltype(bits)>>(arguments); });
});

}  // namespace
}  // namespace opserve
