// Softmax of F32 along an axis, in three passes over a part that stays in the cache.
// Buffers: source, target.
#include "kernels/along.hpp"
#include "kernels/functions.hpp"

namespace opserve {
namespace {

class Softmax final : public Step {
 public:
  explicit Softmax(const Arguments& arguments) : along_(arguments), beta_(arguments.real("beta")) {}

  void run(void* const* buffers, Workers& workers) const override {
    along_.for_each_strip(workers, kStrip, [&](size_t item, size_t column, size_t count) {
      const size_t first = item * along_.length * along_.inner + column;
      const float* in = static_cast<const float*>(buffers[0]) + first;
      float* out = static_cast<float*>(buffers[1]) + first;
      along_.inner == 1 ? of_row(in, out) : of_columns(in, out, count);
    });
  }

 private:
  static constexpr size_t kStrip = 256;

  static OPSERVE_INLINE F32 exp(F32 x) { return Functions<kFusedMultiplyAdd>::exp(x); }

  // A NaN that the maximum passes over still spoils the sum.
  void of_row(const float* in, float* out) const {
    const size_t length = along_.length;
    const auto same = [](F32 x) { return x; };
    const float greatest = fold_row(in, length, -kInfinity, same, [](F32 a, F32 b) { return max_number(a, b); });
    double sum = 0;
    for (size_t at = 0, step = kTermsPerSum * kQuad; at < length; at += step) {
      const size_t count = std::min(step, length - at);
      map_floats(
          out + at, count, [greatest, beta = beta_](F32 x) OPSERVE_LAMBDA { return exp((x - greatest) * beta); },
          in + at);
      sum += fold_row(out + at, count, 0, same, [](F32 a, F32 b) { return a + b; });
    }
    map_floats(
        out, length, [share = float(1 / sum)](F32 x) { return x * share; }, out);
  }

  void of_columns(const float* in, float* out, size_t count) const {
    const size_t length = along_.length, inner = along_.inner;
    alignas(64) float greatest[kStrip], part[kStrip];
    double sums[kStrip];
    std::fill_n(greatest, count, -kInfinity);
    std::fill_n(sums, count, 0);
    for (size_t row = 0; row < length; ++row) {
      map_floats(
          greatest, count, [](F32 x, F32 most) { return max_number(x, most); }, in + row * inner, greatest);
    }
    const auto power = [beta = beta_](F32 x, F32 most) OPSERVE_LAMBDA { return exp((x - most) * beta); };
    for (size_t top = 0; top < length; top += kTermsPerSum) {
      std::fill_n(part, count, 0);
      for (size_t row = top; row < std::min(length, top + kTermsPerSum); ++row) {
        map_floats(out + row * inner, count, power, in + row * inner, greatest);
        map_floats(
            part, count, [](F32 a, F32 b) { return a + b; }, part, out + row * inner);
      }
      for (size_t i = 0; i < count; ++i) sums[i] += part[i];
    }
    for (size_t i = 0; i < count; ++i) part[i] = 1 / float(sums[i]);
    for (size_t row = 0; row < length; ++row) {
      map_floats(
          out + row * inner, count, [](F32 x, F32 share) { return x * share; }, out + row * inner, part);
    }
  }

  Along along_;
  float beta_;
};

const Kernel kSoftmax("softmax", make_step<Softmax>);

}  // namespace
}  // namespace opserve
