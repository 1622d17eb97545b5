#include "kernels/products/tiles.hpp"

#include <sched.h>

#ifdef OPSERVE_NEON
#include "kernels/products/tile_loops_neon.hpp"
#endif

namespace opserve {
namespace {

template <class M, size_t kRows, size_t kVectors>
using TileAccumulators = typename M::Accumulators[kRows][kVectors];

template <class M>
constexpr bool kHasInOrderLoop = kMultipliesByLane&& M::kPairing == Pairing::kWord && sizeof(typename M::Weights) == 16;

constexpr char kZeros[kTileVectors * kVectorBytes] = {};

// What differs from one row of tiles to the next.
struct RowPointers {
  const char* const* elements;
  char *const *from, *const *to;
  const uint32_t* surpluses;
};

// Multiplies one word of each row, which `elements_of(row)` holds at kWord.
template <class M, int kWord, size_t kRows, size_t kVectors, class Elements>
OPSERVE_INLINE void add_word(TileAccumulators<M, kRows, kVectors>& accumulators, const Elements& elements_of,
                             const char*& weights) {
  using Weights = typename M::Weights;
  Weights panel[kVectors];
  if constexpr (sizeof(Weights) == kVectorBytes) {
    load_vectors(weights, panel);
  } else {
    unrolled<kVectors>([&](auto v) OPSERVE_LAMBDA { panel[v] = load<Weights>(weights + v * sizeof(Weights)); });
  }
  unrolled<kRows>([&](auto row) OPSERVE_LAMBDA {
    const auto elements = elements_of(row);
    unrolled<kVectors>([&](auto v) OPSERVE_LAMBDA {
      accumulators[row][v] = M::template add<kWord>(accumulators[row][v], elements, panel[v]);
    });
  });
  weights += sizeof panel;
}

// With few rows, a panel's first tile would wait for memory. So its tiles each fetch a share of the panel after it.
struct Ahead {
  uintptr_t address;
  size_t step;
};

constexpr size_t kWordsPerFetch = 4;

template <class M, size_t kRows, size_t kVectors, bool kInOrder>
OPSERVE_INLINE void add_run(TileAccumulators<M, kRows, kVectors>& accumulators, const char* const (&elements)[kRows],
                            Run run, const char*& weights, [[maybe_unused]] Ahead& ahead) {
  ptrdiff_t at = run.offset;
  const ptrdiff_t end = at + run.bytes;
  if constexpr (M::kPairing == Pairing::kTwoRows) {
    for (; at < end; at += M::kWordBytes) add_to_corners(accumulators, elements, at, weights);
  } else {
#ifdef OPSERVE_NEON
    if constexpr (M::kPairing == Pairing::kRotations) {
      add_rotations(accumulators, elements, at, end, weights);
    } else if constexpr (kInOrder) {
      add_vectors_in_order<M>(accumulators, elements, at, end, weights);
    } else {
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
#else
    for (; at <= end - ptrdiff_t{kWordsPerFetch * M::kWordBytes}; at += kWordsPerFetch * M::kWordBytes) {
      __builtin_prefetch(reinterpret_cast<const void*>(ahead.address += ahead.step), 0, 2);
      unrolled<kWordsPerFetch>([&](ptrdiff_t word) OPSERVE_LAMBDA {
        add_word<M, 0, kRows, kVectors>(
            accumulators,
            [&](auto row) OPSERVE_LAMBDA { return M::load_word(elements[row], at + word * M::kWordBytes); }, weights);
      });
    }
#endif
    for (; at < end; at += M::kWordBytes) {
      add_word<M, 0, kRows, kVectors>(
          accumulators, [&](auto row) OPSERVE_LAMBDA { return M::load_word(elements[row], at); }, weights);
    }
  }
}

template <class M, size_t kRows, size_t kVectors>
OPSERVE_INLINE void store_tile(const Tiles& tiles, TileAccumulators<M, kRows, kVectors>& accumulators,
                               char* const* rows) {
  char* to[kRows];
  unrolled<kRows>([&](auto row) OPSERVE_LAMBDA { to[row] = rows[row] + tiles.to.offset; });
  const auto store_all = [&](const auto& finished) OPSERVE_LAMBDA {
    unrolled<kRows>([&](auto row) OPSERVE_LAMBDA {
      unrolled<kVectors>([&](auto v) OPSERVE_LAMBDA { accumulators[row][v] = finished(accumulators[row][v]); });
      store_vectors(to[row], accumulators[row]);
    });
  };
  if constexpr (M::kIsFloat) {
    if (tiles.clamps) {
      const auto low = splat(typename M::Scalar(tiles.low)), high = splat(typename M::Scalar(tiles.high));
      if (tiles.high == kInfinity) return store_all([&](auto sums) OPSERVE_LAMBDA { return at_least(sums, low); });
      return store_all([&](auto sums) OPSERVE_LAMBDA { return clamp(sums, low, high); });
    }
  } else {
#ifdef OPSERVE_NEON
    if (tiles.requantization.factors) {
      return requantize<kVectors>(
          tiles.requantization, 0, [&](const auto& requantizer, const auto& factors) OPSERVE_LAMBDA {
            unrolled<kRows>([&](auto row)
                                OPSERVE_LAMBDA { requantizer.store_row(to[row], accumulators[row], factors); });
          });
    }
#endif
  }
  store_all([](auto sums) OPSERVE_LAMBDA { return sums; });
}

template <class M, size_t kRows, size_t kVectors, bool kInOrder>
OPSERVE_INLINE void multiply_tile(const Tiles& tiles, RowPointers pointers, Ahead& ahead) {
  using Accumulators = typename M::Accumulators;
  const bool resumes = !tiles.first_accumulators;
  const char* elements[kRows];
  TileAccumulators<M, kRows, kVectors> accumulators;
  if (resumes && !M::kIsFloat) {
    unrolled<kRows>([&](auto row)
                        OPSERVE_LAMBDA { load_vectors(pointers.from[row] + tiles.from.offset, accumulators[row]); });
  } else {
    const void* const first = resumes ? kZeros : tiles.first_accumulators;
    unrolled<kRows>([&](auto row) OPSERVE_LAMBDA { load_vectors(first, accumulators[row]); });
  }
  if constexpr (sizeof(typename M::Weight) == 1) {
    if (pointers.surpluses) {
      unrolled<kRows * kVectors>([&](auto i) OPSERVE_LAMBDA {
        I32& sums = accumulators[i / kVectors][i % kVectors];
        sums = I32(U32(sums) - pointers.surpluses[i / kVectors]);
      });
    }
  }
  unrolled<kRows>([&](auto row) OPSERVE_LAMBDA { elements[row] = pointers.elements[row]; });

  if constexpr (M::kPairing == Pairing::kTwoRows) swap_corners(accumulators);
  const char* weights = tiles.weights;
  const Run* run = tiles.runs;
  do {
    add_run<M, kRows, kVectors, kInOrder>(accumulators, elements, *run, weights, ahead);
  } while (++run != tiles.runs_end);
  if constexpr (M::kPairing == Pairing::kTwoRows) swap_corners(accumulators);

  if (M::kIsFloat && resumes) {
    unrolled<kRows>([&](auto row) OPSERVE_LAMBDA {
      Accumulators earlier[kVectors];
      load_vectors(pointers.from[row] + tiles.from.offset, earlier);
      unrolled<kVectors>([&](auto v) OPSERVE_LAMBDA { accumulators[row][v] += earlier[v]; });
    });
  }
  store_tile<M, kRows, kVectors>(tiles, accumulators, pointers.to);
}

template <class M, size_t kRows, size_t kVectors, bool kInOrder = false>
__attribute__((noinline)) void multiply_tiles(const Tiles& tiles, RowPointers pointers, ptrdiff_t rows) {
  Ahead ahead{reinterpret_cast<uintptr_t>(tiles.weights), 0};
  if (!kMultipliesByLane && rows > ptrdiff_t{kRows}) {
    constexpr size_t kPanelBytes = kVectors * sizeof(typename M::Weights);  // For one word.
    for (const Run* run = tiles.runs; run != tiles.runs_end; ++run)
      ahead.address += run->bytes / M::kWordBytes * kPanelBytes;
    ahead.step = std::min(kCacheLine, divide_up(kWordsPerFetch * kPanelBytes * kRows, rows));
  }
  for (; rows > 0; rows -= kRows) {
    multiply_tile<M, kRows, kVectors, kInOrder>(tiles, pointers, ahead);
    pointers.elements += kRows, pointers.from += kRows, pointers.to += kRows;
    if (sizeof(typename M::Weight) == 1 && pointers.surpluses) pointers.surpluses += kRows;
  }
}

template <class M, size_t kVectors>
void multiply_rows(const Tiles& tiles) {
  constexpr ptrdiff_t kRows = kMrOf<M>, kFewest = M::kPairing == Pairing::kTwoRows ? 2 : 1;
  // Two tiles of four rows keep x86's multipliers busy, where a last one of one or two would wait for its own sums.
  const bool evens_out = !kMultipliesByLane && tiles.rows > kRows && (tiles.rows - 1) % kRows < 2;
  const ptrdiff_t left = tiles.rows % kRows + (evens_out ? kRows : 0), whole = tiles.rows - left;
  const auto most =
      tiles.in_order ? multiply_tiles<M, kRows, kVectors, kHasInOrderLoop<M>> : multiply_tiles<M, kRows, kVectors>;
  most(tiles, {tiles.elements, tiles.from.rows, tiles.to.rows, tiles.surpluses}, whole);
  if (!left) return;

  // A tile that reaches past the last row does that row again.
  constexpr ptrdiff_t kMostLeft = kMultipliesByLane ? kRows : 8;
  const char* elements[kMostLeft];
  char *from[kMostLeft], *to[kMostLeft];
  uint32_t surpluses[kMostLeft];
  for (ptrdiff_t i = 0; i < kMostLeft; ++i) {
    const ptrdiff_t row = whole + std::min(i, left - 1);
    elements[i] = tiles.elements[row], from[i] = tiles.from.rows[row], to[i] = tiles.to.rows[row];
    if (tiles.surpluses) surpluses[i] = tiles.surpluses[row];
  }
  const auto last = left > 4 && !evens_out ? most
                    : left > 2             ? multiply_tiles<M, 4, kVectors>
                    : left > 1             ? multiply_tiles<M, 2, kVectors>
                                           : multiply_tiles<M, kFewest, kVectors>;
  last(tiles, {elements, from, to, tiles.surpluses ? surpluses : nullptr}, left);
}

}  // namespace

template <class M>
void multiply(const Tiles& tiles, size_t vectors) {
  unrolled<kTileVectors>([&](auto v) {
    if (vectors == v + 1) multiply_rows<M, v + 1>(tiles);
  });
}

template void multiply<FloatMultiplier>(const Tiles&, size_t);
template void multiply<ByteMultiplier>(const Tiles&, size_t);
#ifdef OPSERVE_F16
template void multiply<HalfMultiplier>(const Tiles&, size_t);
#elif defined(OPSERVE_NEON)
template void multiply<PairMultiplier>(const Tiles&, size_t);
#endif

CoreTypes::CoreTypes(const Arguments& arguments) {
  if (arguments.has("in_order_cores")) in_order_ = arguments.integers("in_order_cores");
}

bool CoreTypes::is_on_in_order_core() const {
  return !in_order_.empty() && std::count(in_order_.begin(), in_order_.end(), sched_getcpu());
}

}  // namespace opserve
