// Sums and extremes of F32 along an axis.
// Buffers: source, target.
#include "kernels/common/along.hpp"

namespace opserve {
namespace {

// A strip of columns is wide, so that each row of it is a stream that the hardware can prefetch.
constexpr size_t kStrip = 512;
constexpr size_t kShortRow = kTermsPerSum * kQuad;

template <bool kSquares>
struct Sum {
  static constexpr float kNeutral = 0;
  static constexpr size_t kMostTerms = kTermsPerSum;
  static OPSERVE_INLINE F32 term(F32 x) { return kSquares ? x * x : x; }
  static OPSERVE_INLINE F32 merge(F32 a, F32 b) { return a + b; }
  static double total(double a, double b) { return a + b; }
};

struct Product {
  static constexpr float kNeutral = 1;
  static constexpr size_t kMostTerms = kTermsPerSum;
  static OPSERVE_INLINE F32 term(F32 x) { return x; }
  static OPSERVE_INLINE F32 merge(F32 a, F32 b) { return a * b; }
  static double total(double a, double b) { return a * b; }
};

template <bool kGreatest>
struct Extreme {
  static constexpr float kNeutral = kGreatest ? -kInfinity : kInfinity;
  static constexpr size_t kMostTerms = 1 << 20;
  static OPSERVE_INLINE F32 term(F32 x) { return x; }
  static OPSERVE_INLINE F32 merge(F32 a, F32 b) { return kGreatest ? maximum(a, b) : minimum(a, b); }
  static double total(double a, double b) { return a != a || (kGreatest ? a > b : a < b) ? a : b; }
  static OPSERVE_INLINE I32 beats(F32 x, F32 best) { return ~(kGreatest ? x <= best : x >= best) & (best == best); }
};

template <class How>
OPSERVE_INLINE float fold(const float* row, size_t count) {
  return fold_row(
      row, count, How::kNeutral, [](F32 x) { return How::term(x); }, [](F32 a, F32 b) { return How::merge(a, b); });
}

template <class How>
OPSERVE_INLINE double reduce_row(const float* row, size_t count) {
  double total = How::kNeutral;
  for (size_t at = 0, step = How::kMostTerms * kQuad; at < count; at += step) {
    total = How::total(total, fold<How>(row + at, std::min(step, count - at)));
  }
  return total;
}

template <class How>
class ReduceFloats final : public Launch {
 public:
  explicit ReduceFloats(const Arguments& arguments)
      : along_(arguments), factor_(arguments.text("operation") == "MEAN" ? 1.0 / along_.length : 1) {}

  void run(void* const* buffers, Workers& workers) const override {
    const auto* in = static_cast<const float*>(buffers[0]);
    auto* out = static_cast<float*>(buffers[1]);
    const auto [outer, length, inner] = along_;
    if (inner > 1) {
      return along_.for_each_strip(workers, kStrip, [&](size_t item, size_t column, size_t count) {
        reduce_columns(in + item * along_.length * along_.inner + column, out + item * along_.inner + column, count);
      });
    }
    if (length <= kShortRow) {
      return workers.for_ranges(outer, kTaskBytes / sizeof(float) / length,
                                [&, length = length](size_t row, size_t end) {
                                  for (const float factor = factor_; row < end; ++row)
                                    store(out + row, fold<How>(in + row * length, length) * factor);
                                });
    }
    for_each_group(workers, outer, length * sizeof(float), [&, length = length](size_t row, Workers& helpers) {
      const Part whole = reduce_ranges(helpers, length, kTaskBytes, [&](size_t begin, size_t end) {
        return Part{reduce_row<How>(in + row * length + begin, end - begin)};
      });
      store(out + row, float(whole.value * factor_));
    });
  }

 private:
  struct Part {
    double value;
    void merge(Part other) { value = How::total(value, other.value); }
  };

  void reduce_columns(const float* in, float* out, size_t count) const {
    const size_t length = along_.length, inner = along_.inner;
    alignas(64) float part[kStrip];
    double totals[kStrip];
    for (size_t row = 0; row < length;) {
      const size_t first = row, end = std::min(length, row + How::kMostTerms);
      map_floats(
          part, count, [](F32 x) { return How::term(x); }, in + row++ * inner);
      const auto take = [](F32 total, auto... x) { return ((total = How::merge(total, How::term(x))), ...); };
      for (; row + 4 <= end; row += 4) {
        const float* at = in + row * inner;
        map_floats(part, count, take, part, at, at + inner, at + 2 * inner, at + 3 * inner);
      }
      for (; row < end; ++row) map_floats(part, count, take, part, in + row * inner);
      if (end - first == length)
        return map_floats(
            out, count, [by = float(factor_)](F32 x) { return x * by; }, part);
      for (size_t i = 0; i < count; ++i) totals[i] = first ? How::total(totals[i], part[i]) : part[i];
    }
    for (size_t i = 0; i < count; ++i) store(out + i, float(totals[i] * factor_));
  }

  Along along_;
  double factor_;
};

template <class How>
class FindExtremes final : public Launch {
 public:
  explicit FindExtremes(const Arguments& arguments) : along_(arguments) {}

  void run(void* const* buffers, Workers& workers) const override {
    along_.for_each_strip(workers, kStrip, [&](size_t item, size_t column, size_t count) {
      const float* in = static_cast<const float*>(buffers[0]) + item * along_.length * along_.inner + column;
      int32_t* out = static_cast<int32_t*>(buffers[1]) + item * along_.inner + column;
      along_.inner > 1 ? find_in_columns(in, out, count) : store(out, find_in_row(in));
    });
  }

 private:
  int32_t find_in_row(const float* row) const {
    const float best = reduce_row<How>(row, along_.length);
    const auto is_best = [best](auto x) { return (x == best) | (x != x); };
    size_t at = 0;
    while (at + kLanes < along_.length && !any(is_best(load<F32>(row + at)))) at += kLanes;
    while (!is_best(load<float>(row + at))) ++at;
    return at;
  }

  void find_in_columns(const float* in, int32_t* out, size_t count) const {
    const size_t length = along_.length, inner = along_.inner;
    F32 best[kStrip / kLanes];
    I32 where[kStrip / kLanes];
    for (size_t top = 0; top < length; top += 4) {
      const size_t bottom = std::min(length, top + 4);
      for (size_t at = 0, v = 0; at < count; at += kLanes, ++v) {
        F32 value = top ? best[v] : splat(How::kNeutral);
        I32 index = top ? where[v] : I32{};
        for (size_t row = top; row < bottom; ++row) {
          const F32 x = load_some(in + row * inner + at, count - at);
          const I32 better = How::beats(x, value);
          value = better ? x : value;
          index = better ? splat(int32_t(row)) : index;
        }
        best[v] = value, where[v] = index;
      }
    }
    std::memcpy(static_cast<void*>(out), where, count * sizeof(int32_t));
  }

  Along along_;
};

const Kernel kReduceFloats("reduce_floats", [](const Arguments& arguments) {
  const std::map<std::string, Kernel::Factory> factories = {
      {"SUM", make_launch<ReduceFloats<Sum<false>>>},        {"MEAN", make_launch<ReduceFloats<Sum<false>>>},
      {"SUM_SQUARE", make_launch<ReduceFloats<Sum<true>>>},  {"MIN", make_launch<ReduceFloats<Extreme<false>>>},
      {"MAX", make_launch<ReduceFloats<Extreme<true>>>},     {"ARG_MIN", make_launch<FindExtremes<Extreme<false>>>},
      {"ARG_MAX", make_launch<FindExtremes<Extreme<true>>>}, {"PROD", make_launch<ReduceFloats<Product>>},
  };
  return factories.at(arguments.text("operation"))(arguments);
});

}  // namespace
}  // namespace opserve
