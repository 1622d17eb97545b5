// Transposes a matrix, a square of registers at a time.
#pragma once

#include "kernels/common/pointwise.hpp"

namespace opserve {

// Interleaves N elements from each of K streams, or with kSplit does the reverse. With these fixed bounds the
// compiler finds each instruction set's best form: st2 to st4 and ld2 to ld4 on NEON, permutations on x86.
template <class T, int K, size_t N, bool kSplit>
OPSERVE_INLINE void weave(const char* __restrict from, char* __restrict to, ptrdiff_t stream) {
#ifdef __clang__
#pragma clang loop vectorize(assume_safety)
#else
#pragma GCC ivdep
#pragma GCC unroll 1
#endif
  for (size_t i = 0; i < N; ++i) {
    for (ptrdiff_t k = 0; k < K; ++k) {
      const ptrdiff_t apart = k * stream + i * sizeof(T), together = (i * K + k) * sizeof(T);
      store(to + (kSplit ? apart : together), load<T>(from + (kSplit ? together : apart)));
    }
  }
}

// Two vectors of 16 bytes as one of 32.
template <class V>
OPSERVE_INLINE Vec<uint64_t, 4> joined(V low, V high) {
#if __has_builtin(__builtin_shufflevector)
  return __builtin_shufflevector(low, high, 0, 1, 2, 3);
#elif defined(__AVX2__)
  return _mm256_set_m128i(high, low);
#else
  return bits_as<Vec<uint64_t, 4>>(std::array{low, high});
#endif
}

// Shuffles are quick only within 16 bytes, so a vector holds kHalves squares side by side.
template <class T, size_t kHalves>
OPSERVE_INLINE void transpose_block(const char* from, ptrdiff_t from_stride, char* to, ptrdiff_t to_stride) {
  constexpr size_t kSide = 16 / sizeof(T), kCount = kSide * kHalves;
  using V = Vec<T, kCount>;
  constexpr V kLow = make_lanes<V>([](size_t i) { return i / kSide * kSide + i % kSide / 2 + i % 2 * kCount; });
  std::array<V, kSide> rows;
  unrolled<kSide>([&](ptrdiff_t row) OPSERVE_LAMBDA {
    const auto half = [&](ptrdiff_t which) {
      return load<Vec<uint64_t, 2>>(from + (row + which * ptrdiff_t(kSide)) * from_stride);
    };
    if constexpr (kHalves == 1) {
      rows[row] = bits_as<V>(half(0));
    } else {
      rows[row] = bits_as<V>(joined(half(0), half(1)));
    }
  });
  unrolled<__builtin_ctz(kSide)>([&](size_t) OPSERVE_LAMBDA {
    const auto before = rows;
    unrolled<kSide / 2>([&](size_t i) OPSERVE_LAMBDA {
      rows[2 * i] = shuffle(before[i], before[i + kSide / 2], kLow);
      rows[2 * i + 1] = shuffle(before[i], before[i + kSide / 2], kLow + T(kSide / 2));
    });
  });
  unrolled<kSide>([&](ptrdiff_t row) OPSERVE_LAMBDA { store(to + row * to_stride, rows[row]); });
}

// to[column][row] = from[row][column]. The strides count bytes.
template <class T, size_t kHalves = (kVectorBytes > 16 ? 2 : 1)>
void transpose(const char* from, ptrdiff_t from_stride, char* to, ptrdiff_t to_stride, ptrdiff_t rows,
               ptrdiff_t columns) {
  constexpr ptrdiff_t kOne = sizeof(T), kWide = 16 / kOne, kHigh = kWide * kHalves, kLine = kCacheLine / kOne;
  if (rows < kHigh || columns < kWide) {
    if constexpr (kHalves > 1) return transpose<T, 1>(from, from_stride, to, to_stride, rows, columns);
    for (ptrdiff_t row = 0; row < rows; ++row) {
      for (ptrdiff_t i = 0; i < columns; ++i)
        store(to + i * to_stride + row * kOne, load<T>(from + row * from_stride + i * kOne));
    }
    return;
  }
  // Whole cache lines are finished on both sides before the next are touched. Ragged edges repeat some elements.
  const auto in_strips = [&](auto blocks) OPSERVE_LAMBDA {
    constexpr ptrdiff_t kStripWidth = blocks * kWide;
    for (ptrdiff_t left = 0; left < columns; left += kStripWidth) {
      const ptrdiff_t column = std::min(left, columns - kStripWidth);
      for (ptrdiff_t top = 0; top < rows; top += kHigh) {
        const ptrdiff_t row = std::min(top, rows - kHigh);
        const char* in = from + row * from_stride + column * kOne;
        char* out = to + column * to_stride + row * kOne;
        unrolled<blocks>([&](ptrdiff_t i) OPSERVE_LAMBDA {
          transpose_block<T, kHalves>(in + 16 * i, from_stride, out + i * kWide * to_stride, to_stride);
        });
      }
    }
  };
  columns < kLine ? in_strips(std::integral_constant<ptrdiff_t, 1>{})
                  : in_strips(std::integral_constant<ptrdiff_t, kLine / kWide>{});
}

}  // namespace opserve
