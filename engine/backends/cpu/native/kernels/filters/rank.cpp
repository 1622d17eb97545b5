// The least, greatest or median byte under a mask.
// Buffers: source, target.
#include "kernels/common/borders.hpp"
#include "kernels/filters/sorting.hpp"

namespace opserve {
namespace {

using Elements = const uint8_t* const*;
constexpr size_t kMostMaskSide = BorderedRows<uint8_t>::kMostRows;

template <size_t N>
auto loader(Elements elements) {
  return [rows = array_of<N>([&](size_t k) { return elements[k]; })](ptrdiff_t at)
             OPSERVE_LAMBDA { return array_of<N>([&](size_t k) OPSERVE_LAMBDA { return load<Bytes>(rows[k] + at); }); };
}

template <bool kGreatest>
void extreme(Elements elements, size_t count, size_t length, uint8_t* out) {
  const auto merge = [](Bytes a, Bytes b) OPSERVE_LAMBDA { return kGreatest ? greater(a, b) : lesser(a, b); };
  if (count == 3) {
    return fill_row(out, length, [=, three = loader<3>(elements)](size_t at) OPSERVE_LAMBDA {
      return quad([&](int i) OPSERVE_LAMBDA {
        const auto [a, b, c] = three(at + i * kVectorBytes);
        return merge(merge(a, b), c);
      });
    });
  }
  fill_row(out, length, [=](size_t at) OPSERVE_LAMBDA {
    auto best = quad([&](int i) { return load<Bytes>(elements[0] + at + i * kVectorBytes); });
    for (size_t k = 1; k < count; ++k) {
      best = quad([&](int i) { return merge(best[i], load<Bytes>(elements[k] + at + i * kVectorBytes)); });
    }
    return best;
  });
}

template <size_t N>
void median_by_sorting(Elements elements, size_t, size_t length, uint8_t* out) {
  fill_row(out, length, [all = loader<N>(elements)](size_t at) OPSERVE_LAMBDA { return sorted(all(at))[N / 2]; });
}

// The median is the greatest value that at most count / 2 elements lie below, and is found from its top bit down.
// Elements are counted in bytes, so there may be at most 255.
void median_by_bits(Elements elements, size_t count, size_t length, uint8_t* out) {
  fill_row(out, length, [=](size_t at) OPSERVE_LAMBDA {
    Quad<Bytes> found{};
    for (uint8_t bit = 128; bit; bit /= 2) {
      const auto tried = quad([&](int i) { return found[i] | bit; });
      Quad<Bytes> below{};
      for (size_t k = 0; k < count; ++k) {
        below = quad([&](int i) {
          return load<Bytes>(elements[k] + at + i * kVectorBytes) < tried[i] ? below[i] + 1 : below[i];
        });
      }
      found = quad([&](int i) { return below[i] <= uint8_t(count / 2) ? tried[i] : found[i]; });
    }
    return found;
  });
}

// In a square whose columns and then rows are sorted, only the three middle diagonals can hold the median.
template <size_t N>
OPSERVE_INLINE Bytes median_of_square(const std::array<Pixels<N>, N>& square) {
  const auto diagonal = [&](auto sum) OPSERVE_LAMBDA {
    constexpr size_t kSum = decltype(sum)::value, kFirst = kSum < N ? 0 : 1, kCount = kSum == N - 1 ? N : N - 1;
    return sorted(array_of<kCount>([&](size_t i) OPSERVE_LAMBDA { return square[kFirst + i][kSum - kFirst - i]; }));
  };
  const Bytes middle = diagonal(std::integral_constant<size_t, N - 1>{})[N / 2];
  if constexpr (N == 3) return middle;
  return sorted<3>({diagonal(std::integral_constant<size_t, N - 2>{}).back(), middle,
                    diagonal(std::integral_constant<size_t, N>{}).front()})[1];
}

// Neighbouring boxes share their sorted columns.
void median_of_5x5(Elements rows, uint8_t* const* spares, size_t channels, size_t length, uint8_t* out) {
  constexpr size_t N = 5;
  const size_t margin = N / 2 * channels;
  const auto ranks = array_of<N>([&](size_t k) { return spares[k]; });
  const auto columns = loader<N>(rows);
  for (ptrdiff_t at = -ptrdiff_t(kVectorBytes), end = length + margin; at < end; at += kVectorBytes) {
    const auto column = sorted(columns(at));
    unrolled<N>([&](auto k) OPSERVE_LAMBDA { store(ranks[k] + at, column[k]); });
  }
  fill_row(out, length, [=](size_t at) OPSERVE_LAMBDA {
    return median_of_square<N>(array_of<N>([&](size_t k) OPSERVE_LAMBDA {
      return sorted(
          array_of<N>([&](size_t i) OPSERVE_LAMBDA { return load<Bytes>(ranks[k] + at - margin + i * channels); }));
    }));
  });
}

// Each row's triples are sorted once, and kept for the next two rows of results. For 5×5 they would outgrow L1.
// Takes row `y`, and gives the results for the row above it, which are right from the third call on.
void median_of_3x3(const uint8_t* row, ptrdiff_t y, const std::array<RowRing<uint8_t, 2>, 3>& ranks, size_t channels,
                   size_t length, uint8_t* out) {
  const uint8_t* const elements[] = {row - channels, row, row + channels};
  const auto older = array_of<3>([&](size_t k) { return ranks[k][y]; }),
             newer = array_of<3>([&](size_t k) { return ranks[k][y + 1]; });
  fill_row(out, length, [=, three = loader<3>(elements)](size_t at) OPSERVE_LAMBDA {
    const Pixels<3> latest = sorted(three(at));
    const Bytes median = median_of_square<3>(array_of<3>([&](size_t k) OPSERVE_LAMBDA {
      return sorted<3>({load<Bytes>(older[k] + at), load<Bytes>(newer[k] + at), latest[k]});
    }));
    unrolled<3>([&](auto k) OPSERVE_LAMBDA { store(older[k] + at, latest[k]); });
    return median;
  });
}

class Rank final : public Launch {
 public:
  explicit Rank(const Arguments& arguments)
      : source_(arguments, "source"),
        side_(arguments.size("side")),
        elements_(arguments.integers("elements")),
        outside_(arguments.integer("outside")),
        median_(arguments.text("function") == "MEDIAN"),
        box_(elements_.size() == side_ * side_),
        taken_(elements_.size()),
        select_(median_                               ? median_by_bits
                : arguments.text("function") == "MAX" ? extreme<true>
                                                      : extreme<false>) {
    if (!median_ || taken_ > 21) return;
    taken_ = taken_ <= 5 ? 5 : taken_ <= 9 ? 9 : 21;
    select_ = taken_ == 5 ? median_by_sorting<5> : taken_ == 9 ? median_by_sorting<9> : median_by_sorting<21>;
  }

  void run(void* const* buffers, Workers& workers) const override {
    if (box_ && median_ && side_ == 3) return run_median_of_3x3(buffers, workers);
    const size_t length = source_.length(), channels = source_.channels, reach = side_ / 2, margin = reach * channels;
    for_bands(workers, source_.height, length, 4 * side_, [&](Scratch& scratch, size_t begin, size_t end) {
      BorderedRows<uint8_t> bordered(source_, buffers[0], side_, reach, outside_, scratch);
      const auto spares = array_of<5>([&](size_t k) { return scratch.take<uint8_t>(length, margin, k ? 0 : 255); });
      const uint8_t *rows[kMostMaskSide], *elements[kMostMaskSide * kMostMaskSide];
      // A network's spare inputs get 0 or 255, so that the median stays in its middle.
      for (size_t k = elements_.size(); k < taken_; ++k)
        elements[k] = spares[k - elements_.size() < taken_ / 2 - elements_.size() / 2];

      for (size_t y = begin; y < end; ++y) {
        uint8_t* out = static_cast<uint8_t*>(buffers[1]) + y * length;
        for (size_t i = 0; i < side_; ++i) rows[i] = bordered[y - reach + i];
        if (box_ && median_ && side_ == 5) {
          median_of_5x5(rows, spares.data(), channels, length, out);
        } else if (box_ && !median_) {
          const size_t before = round_up(margin, kCacheLine);
          for (size_t i = 0; i < side_; ++i) rows[i] -= before, elements[i] = spares[0] - margin + i * channels;
          select_(rows, side_, round_up(before + length + margin, 4 * kVectorBytes), spares[0] - before);
          select_(elements, side_, length, out);
        } else {
          for (size_t k = 0; k < elements_.size(); ++k)
            elements[k] = rows[elements_[k] >> 8] - margin + (elements_[k] & 0xFF) * channels;
          select_(elements, taken_, length, out);
        }
      }
    });
  }

 private:
  void run_median_of_3x3(void* const* buffers, Workers& workers) const {
    const size_t length = source_.length();
    for_bands(workers, source_.height, length, 4 * side_, [&](Scratch& scratch, ptrdiff_t begin, ptrdiff_t end) {
      BorderedRows<uint8_t> bordered(source_, buffers[0], 1, 1, outside_, scratch);
      const auto ring = [&] { return RowRing<uint8_t, 2>(length, 0, scratch); };
      const std::array ranks = {ring(), ring(), ring()};
      if (begin == end) return;
      for (ptrdiff_t y = begin - 1; y <= end; ++y) {
        // The first two results are written over.
        uint8_t* out = static_cast<uint8_t*>(buffers[1]) + std::max(y - 1, begin) * length;
        median_of_3x3(bordered[y], y, ranks, source_.channels, length, out);
      }
    });
  }

  Plane source_;
  size_t side_;
  std::vector<int64_t> elements_;  // row · 256 + column
  int outside_;
  bool median_, box_;
  size_t taken_;
  decltype(&median_by_bits) select_;
};

const Kernel kRank("rank", make_launch<Rank>);

}  // namespace
}  // namespace opserve
