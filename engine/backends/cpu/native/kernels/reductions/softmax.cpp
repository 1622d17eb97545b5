// Softmax of F32 along an axis, in three passes over a part that stays in the cache.
// Buffers: source, target.
#include "kernels/common/along.hpp"
#include "kernels/common/functions.hpp"

namespace opserve {
namespace {

class Softmax final : public Launch {
 public:
  explicit Softmax(const Arguments& arguments) : along_(arguments), beta_(arguments.real("beta")) {}

  void run(void* const* buffers, Workers& workers) const override {
    const auto* in = static_cast<const float*>(buffers[0]);
    auto* out = static_cast<float*>(buffers[1]);
    const size_t length = along_.length;
    if (along_.inner > 1) {
      return along_.for_each_strip(workers, kStrip, [&](size_t item, size_t column, size_t count) {
        const size_t first = item * length * along_.inner + column;
        of_columns(in + first, out + first, count);
      });
    }
    const size_t together = std::clamp<size_t>(kTile / length, 1, kMostRows);
    workers.for_ranges(along_.outer, kTaskBytes / sizeof(float) / length, [&](size_t row, size_t end) {
      for (; row < end; row += together) of_rows(in + row * length, out + row * length, std::min(together, end - row));
    });
  }

 private:
  static constexpr size_t kStrip = 256, kMostRows = 16;

  static OPSERVE_INLINE F32 exp(F32 x) { return Functions<kFusedMultiplyAdd>::exp(x); }

  // Each pass takes several rows, so that one row's wait for its last lanes is filled with the next row's work.
  // A NaN that the maximum passes over still spoils the sum.
  void of_rows(const float* in, float* out, size_t rows) const {
    const size_t length = along_.length;
    float greatest[kMostRows], shares[kMostRows];
    for (size_t row = 0; row < rows; ++row) {
      greatest[row] = fold_row(
          in + row * length, length, -kInfinity, [](F32 x) { return x; },
          [](F32 a, F32 b) { return max_number(a, b); });
    }
    for (size_t row = 0; row < rows; ++row) {
      double sum = 0;
      for (size_t at = row * length, end = at + length, step = kTermsPerSum * kQuad; at < end; at += step) {
        sum += store_powers(in + at, out + at, std::min(step, end - at), greatest[row], rows * length);
      }
      shares[row] = 1 / float(sum);
    }
    for (size_t row = 0; row < rows; ++row, out += length) {
      map_floats(
          out, length, [share = shares[row]](F32 x) { return x * share; }, out);
    }
  }

  // Returns their sum. Meanwhile the elements that lie `ahead` are fetched for the next pass.
  OPSERVE_INLINE float store_powers(const float* in, float* out, size_t count, float greatest, size_t ahead) const {
    const auto power = [greatest, beta = beta_](F32 x) OPSERVE_LAMBDA { return exp((x - greatest) * beta); };
    F32 sum{};
    size_t at = 0;
    for (; at + kQuad <= count; at += kQuad) {
      prefetch_span<kQuad * sizeof(float)>(in + at, ahead * sizeof(float));
      prefetch_span<kQuad * sizeof(float), true>(out + at, ahead * sizeof(float));
      const auto powers = quad([&](int i) OPSERVE_LAMBDA { return power(load<F32>(in + at + i * kLanes)); });
      for (int i = 0; i < 4; ++i) store(out + at + i * kLanes, powers[i]);
      sum += (powers[0] + powers[1]) + (powers[2] + powers[3]);
    }
    for (; at < count; at += kLanes) {
      const F32 powers = power(load_some(in + at, count - at));
      store_some(out + at, count - at, powers);
      sum += first_lanes(count - at) ? powers : F32{};
    }
    return sum_lanes<float>(sum);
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

const Kernel kSoftmax("softmax", make_launch<Softmax>);

}  // namespace
}  // namespace opserve
