// Running sums along an axis, in order. Each column has a lane.
// Buffers: source, target.
#include "kernels/common/along.hpp"

namespace opserve {
namespace {

template <class T>
class Accumulate final : public Launch {
 public:
  explicit Accumulate(const Arguments& arguments)
      : along_(arguments), exclusive_(arguments.size("exclusive")), reverse_(arguments.size("reverse")) {}

  void run(void* const* buffers, Workers& workers) const override {
    along_.for_each_strip(workers, kColumns, [&](size_t item, size_t column, size_t count) {
      const size_t first = item * along_.length * along_.inner + column;
      const T* in = static_cast<const T*>(buffers[0]) + first;
      T* out = static_cast<T*>(buffers[1]) + first;
      // With a constant count, the one sum of a row stays in a register.
      count == 1 ? accumulate(in, out, std::integral_constant<size_t, 1>{}) : accumulate(in, out, count);
    });
  }

 private:
  static constexpr size_t kColumns = 256;

  template <class Count>
  void accumulate(const T* __restrict in, T* __restrict out, Count count) const {
    const size_t length = along_.length, inner = along_.inner;
    const bool exclusive = exclusive_;
    T sums[kColumns];
    std::fill_n(sums, size_t{count}, 0);
    for (size_t done = 0; done < length; ++done) {
      const size_t row = (reverse_ ? length - 1 - done : done) * inner;
      for (size_t i = 0; i < count; ++i) {
        const T before = sums[i];
        sums[i] += load<T>(in + row + i);
        out[row + i] = exclusive ? before : sums[i];
      }
    }
  }

  Along along_;
  bool exclusive_, reverse_;
};

const Kernel kAccumulate("accumulate", [](const Arguments& arguments) {
  return (arguments.text("dtype") == "float32" ? make_launch<Accumulate<float>>
                                               : make_launch<Accumulate<uint64_t>>)(arguments);
});

}  // namespace
}  // namespace opserve
