#include "kernels/products/tiles.hpp"

namespace opserve {
namespace {

template <class M, size_t kRows, size_t kVectors>
using TileAccumulators = typename M::Accumulators[kRows][kVectors];

#ifdef __ARM_FEATURE_MATMUL_INT8

// Between rows of accumulators and the 2×2 blocks of the matrix instruction, in either direction.
template <size_t kRows, size_t kVectors>
OPSERVE_INLINE void swap_corners(I32 (&accumulators)[kRows][kVectors]) {
  unrolled<kRows / 2 * kVectors>([&](auto i) OPSERVE_LAMBDA {
    I32 &upper = accumulators[i / kVectors * 2][i % kVectors],
        &lower = accumulators[i / kVectors * 2 + 1][i % kVectors];
    const I32 left = shuffle(upper, lower, I32{0, 1, 4, 5});
    lower = shuffle(upper, lower, I32{2, 3, 6, 7});
    upper = left;
  });
}

template <size_t kRows, size_t kVectors>
OPSERVE_INLINE void add_to_corners(I32 (&accumulators)[kRows][kVectors], const char* const (&elements)[kRows],
                                   ptrdiff_t at, const char*& weights) {
  int8x16_t pairs[kRows / 2];
  unrolled<kRows / 2>([&](auto i) OPSERVE_LAMBDA {
    pairs[i] = vcombine_s8(load<int8x8_t>(elements[2 * i] + at), load<int8x8_t>(elements[2 * i + 1] + at));
  });
  unrolled<2 * kVectors>([&](auto k) OPSERVE_LAMBDA {
    const auto two_channels = load<int8x16_t>(weights + 16 * k);
    unrolled<kRows / 2>([&](auto i) OPSERVE_LAMBDA {
      I32& corner = accumulators[2 * i + k % 2][k / 2];
      corner = vmmlaq_s32(corner, pairs[i], two_channels);
    });
  });
  weights += 32 * kVectors;
}

#endif

// Multiplies one word of each row, which `elements_of(row)` holds at kWord.
template <class M, int kWord, size_t kRows, size_t kVectors, class Elements>
OPSERVE_INLINE void add_word(TileAccumulators<M, kRows, kVectors>& accumulators, const Elements& elements_of,
                             const char*& weights) {
  using Weights = typename M::Weights;
  Weights panel[kVectors];
  unrolled<kVectors>([&](auto v) OPSERVE_LAMBDA { panel[v] = load<Weights>(weights + v * sizeof(Weights)); });
  unrolled<kRows>([&](auto row) OPSERVE_LAMBDA {
    const auto elements = elements_of(row);
    unrolled<kVectors>([&](auto v) OPSERVE_LAMBDA {
      accumulators[row][v] = M::template add<kWord>(accumulators[row][v], elements, panel[v]);
    });
  });
  weights += sizeof panel;
}

template <class M, size_t kRows, size_t kVectors>
OPSERVE_INLINE void add_run(TileAccumulators<M, kRows, kVectors>& accumulators, const char* const (&elements)[kRows],
                            Run run, const char*& weights) {
  ptrdiff_t at = run.offset;
  const ptrdiff_t end = at + run.bytes;
  if constexpr (M::kPairsRows) {
    for (; at < end; at += M::kWordBytes) add_to_corners(accumulators, elements, at, weights);
  } else {
    if constexpr (kMultipliesByLane) {
      for (; at <= end - ptrdiff_t{kVectorBytes}; at += kVectorBytes) {
        Vec<typename M::Element> words[kRows];
        unrolled<kRows>([&](auto row)
                            OPSERVE_LAMBDA { words[row] = load<Vec<typename M::Element>>(elements[row] + at); });
        unrolled<kVectorBytes / M::kWordBytes>([&](auto word) OPSERVE_LAMBDA {
          add_word<M, word, kRows, kVectors>(
              accumulators, [&](auto row) OPSERVE_LAMBDA { return words[row]; }, weights);
        });
      }
    }
    for (; at < end; at += M::kWordBytes) {
      add_word<M, 0, kRows, kVectors>(
          accumulators, [&](auto row) OPSERVE_LAMBDA { return M::repeat(elements[row] + at); }, weights);
    }
  }
}

template <class M, size_t kRows, size_t kVectors, bool kResumes>
OPSERVE_INLINE void multiply_tile(const Tiles& tiles, const char* const* row_elements, char* const* row_accumulators) {
  using Accumulators = typename M::Accumulators;
  const auto for_all = [](const auto& f) OPSERVE_LAMBDA {
    unrolled<kRows * kVectors>([&](auto i) OPSERVE_LAMBDA { f(i / kVectors, i % kVectors); });
  };
  const char* elements[kRows];
  TileAccumulators<M, kRows, kVectors> accumulators;
  unrolled<kRows>([&](auto row) OPSERVE_LAMBDA {
    elements[row] = row_elements[row];
    const char* from = kResumes ? row_accumulators[row] + tiles.accumulators_offset
                                : static_cast<const char*>(tiles.first_accumulators);
    unrolled<kVectors>([&](auto v)
                           OPSERVE_LAMBDA { accumulators[row][v] = load<Accumulators>(from + v * kVectorBytes); });
  });

  if constexpr (M::kPairsRows) swap_corners(accumulators);
  const char* weights = tiles.weights;
  const Run* run = tiles.runs;
  do {
    add_run<M, kRows, kVectors>(accumulators, elements, *run, weights);
  } while (++run != tiles.runs_end);
  if constexpr (M::kPairsRows) swap_corners(accumulators);

  if constexpr (std::is_same_v<Accumulators, F32>) {
    if (tiles.clamps) {
      const F32 low = splat(tiles.low), high = splat(tiles.high);
      for_all([&](size_t row, size_t v)
                  OPSERVE_LAMBDA { accumulators[row][v] = clamp(accumulators[row][v], low, high); });
    }
  }
  char* to[kRows];
  unrolled<kRows>([&](auto row) OPSERVE_LAMBDA { to[row] = row_accumulators[row] + tiles.accumulators_offset; });
  for_all([&](size_t row, size_t v) OPSERVE_LAMBDA { store(to[row] + v * kVectorBytes, accumulators[row][v]); });
}

template <class M, size_t kRows, size_t kVectors, bool kResumes>
__attribute__((noinline)) void multiply_tiles(const Tiles& tiles, const char* const* elements,
                                              char* const* accumulators, ptrdiff_t rows) {
  for (; rows > 0; rows -= kRows, elements += kRows, accumulators += kRows)
    multiply_tile<M, kRows, kVectors, kResumes>(tiles, elements, accumulators);
}

template <class M, size_t kVectors, bool kResumes>
void multiply_rows(const Tiles& tiles) {
  constexpr ptrdiff_t kRows = kMrOf<M>, kFewest = M::kPairsRows ? 2 : 1;
  const ptrdiff_t left = tiles.rows % kRows, whole = tiles.rows - left;
  multiply_tiles<M, kRows, kVectors, kResumes>(tiles, tiles.elements, tiles.accumulators, whole);
  if (!left) return;

  // A tile that reaches past the last row does that row again.
  const char* elements[kRows];
  char* accumulators[kRows];
  for (ptrdiff_t i = 0; i < kRows; ++i) {
    const ptrdiff_t row = whole + std::min(i, left - 1);
    elements[i] = tiles.elements[row], accumulators[i] = tiles.accumulators[row];
  }
  const auto last = left > 4   ? multiply_tiles<M, kRows, kVectors, kResumes>
                    : left > 2 ? multiply_tiles<M, 4, kVectors, kResumes>
                    : left > 1 ? multiply_tiles<M, 2, kVectors, kResumes>
                               : multiply_tiles<M, kFewest, kVectors, kResumes>;
  last(tiles, elements, accumulators, left);
}

}  // namespace

template <class M>
void multiply(const Tiles& tiles, size_t vectors) {
  unrolled<kTileVectors>([&](auto v) {
    if (vectors == v + 1)
      tiles.first_accumulators ? multiply_rows<M, v + 1, false>(tiles) : multiply_rows<M, v + 1, true>(tiles);
  });
}

template void multiply<FloatMultiplier>(const Tiles&, size_t);
template void multiply<ByteMultiplier>(const Tiles&, size_t);

}  // namespace opserve
