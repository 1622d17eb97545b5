// One loop over two operands that broadcast, and are read as they are stored.
// Buffers: target, a, b.
#pragma once

#include "kernels/pointwise/broadcast.hpp"

namespace opserve {

// Only the loop knows what the elements mean, so one class serves all types of a size.
template <class Bits>
class Binary final : public Launch {
 public:
  using Loop = void (*)(const void* a, const void* b, void* out, size_t count, bool wrap);

  Binary(const Arguments& arguments, Loop loop, size_t result_bytes)
      : tiling_(arguments),
        a_(tiling_, arguments.integers("input0_strides")),
        b_(tiling_, arguments.integers("input1_strides")),
        wrap_(arguments.has("wrap") && arguments.size("wrap")),
        loop_(loop),
        result_bytes_(result_bytes) {}

  void run(void* const* buffers, Workers& workers) const override {
    tiling_.share_out(workers, [&](size_t begin, size_t end) {
      Staged<Bits> a, b;
      tiling_.for_each_tile(begin, end, [&](const Tiling::Tile& tile) {
        loop_(a_.fetch_stored(tile, a, buffers[1]), b_.fetch_stored(tile, b, buffers[2]),
              static_cast<char*>(buffers[0]) + tile.first * result_bytes_, tile.count, wrap_);
      });
    });
  }

 private:
  Tiling tiling_;
  Operand a_, b_;
  bool wrap_;
  Loop loop_;
  size_t result_bytes_;
};

template <class T>
using BinaryOf = Binary<std::make_unsigned_t<std::conditional_t<std::is_integral_v<T>, T, int32_t>>>;

// A plain loop, which the compiler turns into vectors.
template <class T, class Result, class Function>
OPSERVE_INLINE void for_each_pair(const void* __restrict a, const void* __restrict b, void* __restrict out,
                                  size_t count, const Function& function) {
  for (size_t i = 0; i < count; ++i) {
    const T first = load<T>(static_cast<const T*>(a) + i), second = load<T>(static_cast<const T*>(b) + i);
    store(static_cast<Result*>(out) + i, Result(function(first, second)));
  }
}

}  // namespace opserve
