// Stored values to another type. The loops are plain ones that the compiler turns into vectors.
// Buffers: source, target.
#include <cmath>

#include "kernels/common/pointwise.hpp"

namespace opserve {
namespace {

// A byte that a client calls BOOL may hold any value.
struct Flag {
  uint8_t byte;
};

template <class To, class From>
OPSERVE_INLINE To saturated(From x) {
  using Limits = std::numeric_limits<To>;
  if constexpr (std::is_floating_point_v<To>) {
    return x;
  } else if constexpr (std::is_floating_point_v<From>) {
    constexpr From kPast = From(Limits::max() / 2 + 1) * 2;
    return x >= kPast ? Limits::max() : x >= From(Limits::min()) ? To(x) : x == x ? Limits::min() : 0;
  } else {
    constexpr From kLow = std::max<int64_t>(Limits::min(), std::numeric_limits<From>::min());
    constexpr From kHigh = std::min<uint64_t>(Limits::max(), std::numeric_limits<From>::max());
    return std::min(std::max(x, kLow), kHigh);
  }
}

// An inexact result gets an odd last bit, so that rounding it again to F16 is as good as rounding once.
float rounded_to_odd(double x) {
  const float nearest = x;
  if (nearest == x || x != x) return nearest;
  return bits_as<float>((bits_as<uint32_t>(nearest) - (std::abs(nearest) > std::abs(x))) | 1);
}

template <class From, class To>
void cast(const void* source, void* target, size_t count, bool wrap) {
  const auto* __restrict in = static_cast<const From*>(source);
  auto* __restrict out = static_cast<To*>(target);
  const auto each = [&](auto* to, const auto& convert) {
    for (size_t i = 0; i < count; ++i) store(to + i, convert(load<From>(in + i)));
  };
  alignas(64) std::conditional_t<std::is_same_v<From, Flag>, uint8_t, float> between[kTile];
  if constexpr (std::is_same_v<From, Flag>) {
    each(between, [](Flag x) { return uint8_t(x.byte != 0); });
    cast<uint8_t, To>(between, target, count, true);
  } else if constexpr (std::is_same_v<From, Half>) {
    constexpr bool kDone = std::is_same_v<To, float>;
    widen_halves(in, kDone ? static_cast<float*>(target) : between, count);
    if constexpr (!kDone) cast<float, To>(between, target, count, false);
  } else if constexpr (std::is_same_v<To, Half>) {
    constexpr bool kReady = std::is_same_v<From, float>;
    if constexpr (!kReady)
      each(between, [](From x) { return std::is_same_v<From, double> ? rounded_to_odd(x) : float(x); });
    round_to_halves(kReady ? static_cast<const float*>(source) : between, out, count);
  } else if constexpr (std::is_same_v<To, Flag>) {
    each(out, [](From x) { return uint8_t(x != 0); });
  } else if constexpr (std::is_same_v<From, float> &&
                       (sizeof(To) == 1 || std::is_same_v<To, int16_t> || std::is_same_v<To, int32_t>)) {
    for_each_quad(in, out, count, [](const float* from, To* to, size_t) {
      store_integers(to, quad([&](int i) { return to_integer<Rounding::kTowardZero>(load<F32>(from + i * kLanes)); }),
                     0);
    });
  } else {
    if constexpr (std::is_integral_v<From> && std::is_integral_v<To>) {
      if (wrap) return each(out, [](From x) { return To(x); });
    }
    each(out, [](From x) { return saturated<To>(x); });
  }
}

template <class Make>
auto with_any_type(const std::string& dtype, const Make& make) {
  if (dtype == "bool") return make(Flag{});
  return with_type<uint8_t, int8_t, uint16_t, int16_t, uint32_t, int32_t, uint64_t, int64_t, Half, float, double>(dtype,
                                                                                                                  make);
}

class Cast final : public Launch {
 public:
  explicit Cast(const Arguments& arguments) : size_(arguments.size("size")), wrap_(arguments.size("wrap")) {
    with_any_type(arguments.text("input_dtype"), [&](auto from) {
      with_any_type(arguments.text("output_dtype"), [&](auto to) {
        cast_ = cast<decltype(from), decltype(to)>;
        from_bytes_ = sizeof from, to_bytes_ = sizeof to;
      });
    });
  }

  void run(void* const* buffers, Workers& workers) const override {
    workers.for_ranges(size_, kTaskBytes / std::max(from_bytes_, to_bytes_), [&](size_t begin, size_t end) {
      for_each_run(begin, end - begin, kTile, [&](size_t, size_t at, size_t count) {
        cast_(static_cast<const char*>(buffers[0]) + at * from_bytes_, static_cast<char*>(buffers[1]) + at * to_bytes_,
              count, wrap_);
      });
    });
  }

 private:
  size_t size_, from_bytes_, to_bytes_;
  bool wrap_;
  void (*cast_)(const void*, void*, size_t, bool);
};

const Kernel kCast("cast", make_launch<Cast>);

}  // namespace
}  // namespace opserve
