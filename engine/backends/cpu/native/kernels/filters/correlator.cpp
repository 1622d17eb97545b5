#include "kernels/filters/correlator.hpp"

namespace opserve {

// An odd count is followed by a term of weight 0.
struct Correlator::Terms {
  size_t count;
  const int16_t* const* rows;
  const int16_t* weights;
};

namespace {

using Terms = Correlator::Terms;
using Division = Correlator::Division;

constexpr size_t kMostSide = 9, kAnyCount = 0;
constexpr size_t kVectors = 4;  // Of each turn.
using Turn = std::array<Words, kVectors>;

// Sums of 16 bits, which may wrap on the way. A known count of terms stays in registers.
template <size_t kCount>
auto narrow_sums(const Terms& terms) {
  if constexpr (kCount == kAnyCount) {
    return [terms](size_t at) OPSERVE_LAMBDA {
      std::array<UWords, kVectors> sums{};
      for (size_t k = 0; k < terms.count; ++k) {
        const int16_t* row = terms.rows[k] + at;
        const auto weight = UWords(splat(terms.weights[k]));
        unrolled<kVectors>([&](auto i) OPSERVE_LAMBDA { sums[i] += load<UWords>(row + i * kWords) * weight; });
      }
      return sums;
    };
  } else {
    return [rows = array_of<kCount>([&](size_t k) { return terms.rows[k]; }), weights = array_of<kCount>([&](size_t k) {
                                                                                return UWords(splat(terms.weights[k]));
                                                                              })](size_t at) OPSERVE_LAMBDA {
      return array_of<kVectors>([&](size_t i) OPSERVE_LAMBDA {
        UWords sum{};
        unrolled<kCount>([&](auto k) OPSERVE_LAMBDA { sum += load<UWords>(rows[k] + at + i * kWords) * weights[k]; });
        return sum;
      });
    };
  }
}

OPSERVE_INLINE Pair<Bytes> to_bytes(const Turn& words) {
  return {narrow(words[0], words[1]), narrow(words[2], words[3])};
}

enum class Finish { kWords, kShifted, kMultiplied };

template <size_t kCount, Finish kFinish>
void sum_narrow(const Terms& terms, const Division& division, size_t count, void* out) {
  const auto sums = narrow_sums<kCount>(terms);
  if constexpr (kFinish == Finish::kWords) {
    fill_row(static_cast<int16_t*>(out), count, sums);
  } else {
    const auto multiplier = splat<uint16_t>(division.multiplier);
    fill_row(static_cast<uint8_t*>(out), count, [=, shift = division.shift](size_t at) OPSERVE_LAMBDA {
      const auto all = sums(at);
      return to_bytes(array_of<kVectors>([&](size_t i) OPSERVE_LAMBDA {
        return Words((kFinish == Finish::kShifted ? all[i] : multiply_high(all[i], multiplier)) >> shift);
      }));
    });
  }
}

// For unsigned sums of 16 bits that the wide sums are to take as signed.
void sum_less_half(const Terms& terms, const Division&, size_t count, void* out) {
  fill_row(static_cast<int16_t*>(out), count, [sums = narrow_sums<kAnyCount>(terms)](size_t at) OPSERVE_LAMBDA {
    return array_of<kVectors>([all = sums(at)](size_t i) OPSERVE_LAMBDA { return all[i] ^ 0x8000; });
  });
}

// Toward zero. The estimate is at most 1 off wherever the quotient fits 16 bits.
OPSERVE_INLINE I32 divide(I32 x, int32_t by, float reciprocal) {
  const I32 size = size_of(x), estimate = __builtin_convertvector(to_f32(size) * reciprocal, I32);
  const I32 rest = size - estimate * by, quotient = estimate - (rest >= by) + (rest < 0);
  return x < 0 ? -quotient : quotient;
}

template <class T>
void sum_wide(const Terms& terms, const Division& division, size_t count, void* out) {
  [[maybe_unused]] const float reciprocal = 1.0f / division.divisor;
  fill_row(static_cast<T*>(out), count, [=](size_t at) OPSERVE_LAMBDA {
    auto sums = array_of<kVectors>([&](size_t) OPSERVE_LAMBDA { return WideSums(division.start); });
    for (size_t k = 0; k < terms.count; k += 2) {
      const int16_t *a = terms.rows[k] + at, *b = terms.rows[k + 1] + at;
      unrolled<kVectors>([&](auto i) OPSERVE_LAMBDA {
        sums[i].add(load<Words>(a + i * kWords), load<Words>(b + i * kWords), terms.weights + k);
      });
    }
    const auto totals = array_of<2 * kVectors>([&](size_t i) OPSERVE_LAMBDA { return sums[i / 2].total()[i % 2]; });
    if constexpr (sizeof(T) == 4) {
      return totals;
    } else {
      const auto each = [&](const auto& f) OPSERVE_LAMBDA {
        return array_of<kVectors>([&](size_t i)
                                      OPSERVE_LAMBDA { return narrow(f(totals[2 * i]), f(totals[2 * i + 1])); });
      };
      const Turn words = division.shift >= 0
                             ? each([&](I32 x) OPSERVE_LAMBDA { return x >> division.shift; })
                             : each([&](I32 x) OPSERVE_LAMBDA { return divide(x, division.divisor, reciprocal); });
      if constexpr (sizeof(T) == 2)
        return words;
      else
        return to_bytes(words);
    }
  });
}

auto choose_sum(const std::string& finish, size_t count) {
  if (finish == "LESS_HALF") return sum_less_half;
  if (finish == "uint8") return sum_wide<uint8_t>;
  if (finish == "int16") return sum_wide<int16_t>;
  if (finish == "int32") return sum_wide<int32_t>;
  return with_constant<size_t{2}, size_t{3}, size_t{4}, size_t{5}, kAnyCount>(
      count >= 2 && count <= 5 ? count : kAnyCount, [&](auto known) {
        return finish == "WORDS"     ? sum_narrow<known(), Finish::kWords>
               : finish == "SHIFTED" ? sum_narrow<known(), Finish::kShifted>
                                     : sum_narrow<known(), Finish::kMultiplied>;
      });
}

}  // namespace

Correlator::Pass::Pass(const std::vector<int64_t>& matrix, size_t width, size_t channels, const std::string& finish,
                       Division division)
    : division(division) {
  for (size_t i = 0; i < matrix.size(); ++i) {
    if (!matrix[i]) continue;
    rows.push_back(i / width);
    offsets.push_back((i % width - width / 2) * channels);
    weights.push_back(matrix[i]);
  }
  weights.push_back(0);
  sum = choose_sum(finish, rows.size());
}

void Correlator::Pass::run(const int16_t* const* sources, ptrdiff_t first, size_t count, void* out) const {
  const int16_t* starts[kMostSide * kMostSide + 1];
  for (size_t k = 0; k < rows.size(); ++k) starts[k] = sources[rows[k]] + offsets[k] + first;
  starts[rows.size()] = sources[0];
  sum({rows.size(), starts, weights.data()}, division, count, out);
}

Correlator::Correlator(const Arguments& arguments, const std::string& name, const Plane& plane)
    : length_(plane.length()),
      height_(arguments.size("height")),
      reach_(arguments.size("width") / 2),
      margin_(reach_ * plane.channels) {
  const auto division = converted<int32_t>(arguments.integers(name + "_division"));
  last_ = Pass(arguments.integers(name), 2 * reach_ + 1, plane.channels, arguments.text(name + "_finish"),
               load<Division>(division.data()));
  if (arguments.has(name + "_column")) {
    down_ = Pass(arguments.integers(name + "_column"), 1, plane.channels, division[0] ? "LESS_HALF" : "WORDS", {});
  }
}

void Correlator::apply(BorderedRows<int16_t>& rows, ptrdiff_t y, int16_t* spare, void* out) const {
  const int16_t* sources[kMostSide];
  for (size_t i = 0; i < height_; ++i) sources[i] = rows[y - height_ / 2 + i];
  if (!down_.weights.empty()) {
    // Whole cache lines, which the rows' margins and slack allow.
    const size_t before = round_up(margin_, kCacheLine / 2);
    down_.run(sources, -before, round_up(before + length_ + margin_, kVectors * kWords), spare - before);
    sources[0] = spare;
  }
  last_.run(sources, 0, length_, out);
}

}  // namespace opserve
