// The sum of two 8-bit tensors of one shape, as in a residual connection. It rounds exactly as `pointwise` would, and
// keeps the real values in registers.
// Buffers: target, and the two operands.
#include "kernels/common/pointwise.hpp"

namespace opserve {
namespace {

struct Affine {
  Affine(const Arguments& arguments, const std::string& name)
      : scale(arguments.reals(name + "_scales").at(0)), offset(arguments.integers(name + "_offsets").at(0)) {}

  float scale;
  int offset;
};

template <class T, bool kReciprocal>
class AddBytes final : public Launch {
 public:
  explicit AddBytes(const Arguments& arguments)
      : size_(arguments.integers("counts").at(0)),
        a_(arguments, "input0"),
        b_(arguments, "input1"),
        sum_(arguments, "output"),
        high_(kReciprocal ? arguments.reals("output_reciprocals_high").at(0) : 0),
        low_(kReciprocal ? arguments.reals("output_reciprocals_low").at(0) : 0) {}

  void run(void* const* buffers, Workers& workers) const override {
    workers.for_ranges(size_, workers.task_bytes() / 2, [&](size_t begin, size_t end) {
      T* const out = static_cast<T*>(buffers[0]);
      const T *const a = static_cast<const T*>(buffers[1]), *const b = static_cast<const T*>(buffers[2]);
      const size_t rest = (end - begin) % kQuad, last = end - rest;
      add(a + begin, b + begin, out + begin, last - begin);
      if (!rest) return;
      T padded[2][kQuad] = {};
      std::memcpy(padded[0], a + last, rest), std::memcpy(padded[1], b + last, rest);
      add(padded[0], padded[1], padded[0], kQuad);
      std::memcpy(out + last, padded[0], rest);
    });
  }

 private:
  void add(const T* first, const T* second, T* out, size_t count) const {
    const Affine a = a_, b = b_, sum = sum_;
    const F32 high = splat(high_), low = splat(low_);
    for (size_t at = 0; at < count; at += kQuad) {
      const auto x = load_integers(first + at, a.offset), y = load_integers(second + at, b.offset);
      const auto steps = quad([&](int i) OPSERVE_LAMBDA {
        const F32 real = to_f32(x[i]) * a.scale + to_f32(y[i]) * b.scale;
        return to_small_integer<Rounding::kNearestEven>(kReciprocal ? multiply_add(real, high, real * low)
                                                                    : real / sum.scale);
      });
      store_integers(out + at, steps, sum.offset);
    }
  }

  size_t size_;
  Affine a_, b_, sum_;
  float high_, low_;
};

const Kernel kAddBytes("add_bytes", [](const Arguments& arguments) {
  return with_type<uint8_t, int8_t>(arguments.text("output_dtype"), [&](auto stored) {
    using T = decltype(stored);
    return arguments.has("output_reciprocals_high") ? make_launch<AddBytes<T, kFusedMultiplyAdd>>(arguments)
                                                    : make_launch<AddBytes<T, false>>(arguments);
  });
});

}  // namespace
}  // namespace opserve
