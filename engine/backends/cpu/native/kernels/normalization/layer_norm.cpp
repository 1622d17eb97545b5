// Layer normalization: each row is measured, then normalized while it is in the cache.
// Buffers: source, gamma, beta, target.
#include "kernels/common/moments.hpp"
#include "kernels/common/pointwise.hpp"

namespace opserve {
namespace {

class LayerNorm final : public Launch {
 public:
  explicit LayerNorm(const Arguments& arguments)
      : rows_(arguments.size("rows")),
        length_(arguments.size("length")),
        epsilon_(arguments.real("epsilon")),
        subtracts_mean_(arguments.size("subtracts_mean")) {}

  void run(void* const* buffers, Workers& workers) const override {
    workers.for_ranges(rows_, workers.task_bytes() / sizeof(float) / length_, [&](size_t row, size_t end) {
      // Each pass takes several rows, so that one row's wait for its root is filled with the next row's work.
      for (const size_t together = std::clamp<size_t>(kTile / length_, 1, kMostRows); row < end; row += together) {
        normalize_rows(buffers, row * length_, std::min(together, end - row));
      }
    });
  }

 private:
  static constexpr size_t kMostRows = 8;

  // (x − center) · scale + shift. Subtracting first keeps the digits that a large mean would take from x · scale.
  struct Terms {
    float center, scale, shift;
  };

  void normalize_rows(void* const* buffers, size_t first, size_t rows) const {
    const float* in = static_cast<const float*>(buffers[0]) + first;
    float* out = static_cast<float*>(buffers[3]) + first;
    Terms terms[kMostRows];
    for (size_t row = 0; row < rows; ++row) terms[row] = terms_of(in + row * length_);
    for (size_t row = 0; row < rows; ++row) {
      const auto apply = [by = terms[row]](F32 x, F32 gamma, F32 beta) OPSERVE_LAMBDA {
        return multiply_add(multiply_add(x - by.center, splat(by.scale), splat(by.shift)), gamma, beta);
      };
      map_floats(out + row * length_, length_, apply, in + row * length_, static_cast<const float*>(buffers[1]),
                 static_cast<const float*>(buffers[2]));
    }
  }

  OPSERVE_INLINE Terms terms_of(const float* row) const {
    Moments moments = measure<float>(row);
    if (needs_double(moments.variance() + epsilon_)) moments = measure<double>(row);
    const double scale = 1 / std::sqrt(moments.variance() + epsilon_);
    const float center = pivot_near<float>(moments.mean);
    return {center, float(scale), float((center - moments.mean) * scale)};
  }

  template <class Real>
  OPSERVE_INLINE Moments measure(const float* row) const {
    Moments moments;
    accumulate<Real>(moments, row, length_);
    if (subtracts_mean_) return moments;
    if (std::isfinite(moments.mean))
      return {moments.count, 0, moments.squares + moments.count * moments.mean * moments.mean};
    // An infinite value has made the variance NaN, and should make it infinite.
    double squares = 0;
    for (size_t i = 0; i < length_; ++i) squares += std::pow(double{load<float>(row + i)}, 2);
    return {moments.count, 0, squares};
  }

  size_t rows_, length_;
  double epsilon_;
  bool subtracts_mean_;
};

const Kernel kLayerNorm("layer_norm", make_launch<LayerNorm>);

}  // namespace
}  // namespace opserve
