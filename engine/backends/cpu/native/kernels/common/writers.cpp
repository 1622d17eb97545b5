#include "kernels/common/real_values.hpp"

namespace opserve {
namespace {

class HalfWriter final : public Writer {
  void write(void* tensor, const float*, size_t at, size_t count, const float* real) const override {
    round_to_halves(real, static_cast<Half*>(tensor) + at, count);
  }
};

// stored = saturate(round(real / scale) + offset)
//
// Division is slow. With kReciprocal, 1 / scale comes as the sum of two floats, `high` and `low`, which
// engine/numerics/reciprocal.py has shown to round every input as the division would. Without it, `high` is the scale.
template <class T, Rounding kRounding, bool kReciprocal>
class AffineWriter final : public Writer {
 public:
  explicit AffineWriter(const Arguments& arguments)
      : axis_(arguments.reals("output_scales").size(), arguments.size("output_run")),
        high_(axis_.table<float>(arguments.reals(kReciprocal ? "output_reciprocals_high" : "output_scales"))),
        low_(kReciprocal ? axis_.table<float>(arguments.reals("output_reciprocals_low")) : high_),
        offsets_(axis_.table<int32_t>(arguments.integers("output_offsets"))),
        one_offset_(std::equal(offsets_.begin() + 1, offsets_.end(), offsets_.begin())) {}

  void write(void* tensor, const float*, size_t at, size_t count, const float* real) const override {
    axis_.for_each_span(at, count, [&](size_t index, size_t first, size_t length) {
      const auto convert = !axis_.per_element() ? write_uniform
                           : one_offset_        ? write_varying<true>
                                                : write_varying<false>;
      convert(real + (first - at), static_cast<T*>(tensor) + first, length, &high_[index], &low_[index],
              &offsets_[index]);
    });
  }

 private:
  static OPSERVE_INLINE I32 steps(F32 real, F32 high, F32 low) {
    const F32 quotient = kReciprocal ? multiply_add(real, high, real * low) : real / high;
    return sizeof(T) < 4 ? to_small_integer<kRounding>(quotient) : to_integer<kRounding>(quotient);
  }

  static void write_uniform(const float* in, T* out, size_t count, const float* highs, const float* lows,
                            const int32_t* offsets) {
    const F32 high = splat(*highs), low = splat(*lows);
    for_each_quad(in, out, count, [=, offset = *offsets](const float* from, T* to, size_t) {
      store_integers(to, quad([&](int i) { return steps(load<F32>(from + i * kLanes), high, low); }), offset);
    });
  }

  template <bool kOneOffset>
  static void write_varying(const float* in, T* out, size_t count, const float* highs, const float* lows,
                            const int32_t* offsets) {
    for_each_quad(in, out, count, [=, offset = *offsets](const float* from, T* to, size_t at) {
      const auto stored = quad([&](int i) {
        const size_t lane = at + i * kLanes;
        const I32 whole = steps(load<F32>(from + i * kLanes), load<F32>(highs + lane), load<F32>(lows + lane));
        if constexpr (kOneOffset) return whole;
        // Only 8-bit types have offsets. The clamp keeps the sum from wrapping.
        const I32 high = splat(1024), low = -high, below = whole < high ? whole : high;
        return (below > low ? below : low) + load<I32>(offsets + lane);
      });
      store_integers(to, stored, kOneOffset ? offset : 0);
    });
  }

  ChannelAxis axis_;
  std::vector<float> high_, low_;
  std::vector<int32_t> offsets_;
  bool one_offset_;
};

// stored = min(255, floor(256 · (real − min) / (max − min)))
class RangeWriter final : public Writer {
 public:
  explicit RangeWriter(const Arguments& arguments) : item_size_(arguments.size("output_item_size")) {}

  void write(void* tensor, const float* ranges, size_t at, size_t count, const float* real) const override {
    for_each_run(at, count, item_size_, [&](size_t item, size_t first, size_t length) {
      const Range range(ranges, item);
      for_each_quad(real + (first - at), static_cast<uint8_t*>(tensor) + first, length,
                    [range](const float* from, uint8_t* to, size_t) {
                      const auto stored = quad([&](int i) {
                        const F32 x = load<F32>(from + i * kLanes), number = x == x ? x : F32{};
                        // A constant item gives 0 / 0, which is stored as 0.
                        const F32 share = (number * range.factor - range.min) / range.width;
                        return to_small_integer<Rounding::kTowardZero>(share * 256.0f);
                      });
                      store_integers(to, stored, 0);
                    });
    });
  }

 private:
  size_t item_size_;
};

Rounding rounding_of(const std::string& policy) {
  if (policy == "TO_NEAREST_EVEN") return Rounding::kNearestEven;
  return policy == "TO_NEAREST_UP" ? Rounding::kNearestAway : Rounding::kTowardZero;
}

}  // namespace

std::unique_ptr<Writer> make_writer(const Arguments& arguments) {
  const std::string& dtype = arguments.text("output_dtype");
  if (dtype == dtype_name<float>()) return nullptr;
  if (dtype == dtype_name<Half>()) return std::make_unique<HalfWriter>();
  if (arguments.has("output_item_size")) return std::make_unique<RangeWriter>(arguments);
  return with_type<uint8_t, int8_t, int16_t, int32_t>(dtype, [&](auto stored) {
    using T = decltype(stored);
    return with_constant<Rounding::kNearestEven, Rounding::kNearestAway, Rounding::kTowardZero>(
        rounding_of(arguments.text("rounding_policy")), [&](auto rounding) -> std::unique_ptr<Writer> {
          if constexpr (kFusedMultiplyAdd) {
            if (arguments.has("output_reciprocals_high")) {
              return std::make_unique<AffineWriter<T, rounding(), true>>(arguments);
            }
          }
          return std::make_unique<AffineWriter<T, rounding(), false>>(arguments);
        });
  });
}

}  // namespace opserve
