// The loops over a run that only NEON has. Each takes the whole vectors of elements that lie between `at` and `end`.
#pragma once

#include "kernels/products/tiles.hpp"

namespace opserve {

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

// The instructions of the next two loops, as volatile assembly so that they keep their order.
OPSERVE_INLINE int16x8_t lower_products(int8x16_t a, int8x16_t b) {
  int16x8_t products;
  asm volatile("smull %0.8h, %1.8b, %2.8b" : "=w"(products) : "w"(a), "w"(b));
  return products;
}

OPSERVE_INLINE int16x8_t upper_products(int8x16_t a, int8x16_t b) {
  int16x8_t products;
  asm volatile("smull2 %0.8h, %1.16b, %2.16b" : "=w"(products) : "w"(a), "w"(b));
  return products;
}

OPSERVE_INLINE void add_pairs(I32& sums, int16x8_t products) {
  asm volatile("sadalp %0.4s, %1.8h" : "+w"(sums) : "w"(products));
}

OPSERVE_INLINE void turn(int8x16_t& words) { asm volatile("ext %0.16b, %0.16b, %0.16b, #2" : "+w"(words)); }

template <class V, size_t kOffset>
OPSERVE_INLINE V load_lower_half(const char* from) {
  V half;
  asm volatile("ldr %d0, [%1, %c2]" : "=w"(half) : "r"(from), "i"(kOffset));
  return half;
}

template <size_t kOffset>
OPSERVE_INLINE uint64_t load_upper_half(const char* from) {
  uint64_t half;
  asm volatile("ldr %0, [%1, %c2]" : "=r"(half) : "r"(from), "i"(kOffset + 8));
  return half;
}

template <class V>
OPSERVE_INLINE void join_upper_half(V& vector, uint64_t half) {
  asm volatile("ins %0.d[1], %1" : "+w"(vector) : "r"(half));
}

template <size_t kOffset>
OPSERVE_INLINE void ask_for_line(const char* from) {
  asm volatile("prfm pldl1keep, [%0, %c1]" : : "r"(from), "i"(kOffset));
}

// A vector holds eight words. Each half of it meets four output channels, a word each, so four turns bring every word
// to every channel. That takes three shuffles, where spreading each word over a vector would take eight.
template <size_t kRows, size_t kVectors>
OPSERVE_INLINE void add_rotations(I32 (&accumulators)[kRows][kVectors], const char* const (&elements)[kRows],
                                  ptrdiff_t& at, ptrdiff_t end, const char*& weights) {
  for (; at <= end - 16; at += 16, weights += 64 * kVectors) {
    int8x16_t words[kRows];
    unrolled<kRows>([&](auto row) OPSERVE_LAMBDA { words[row] = load<int8x16_t>(elements[row] + at); });
    // Each row's products are added a whole step after they are made, so that no core waits for them.
    int16x8_t products[kRows];
    const auto add_products = [&](size_t row, size_t vector)
                                  OPSERVE_LAMBDA { add_pairs(accumulators[row][vector], products[row]); };
    unrolled<4 * kVectors>([&](auto step) OPSERVE_LAMBDA {
      constexpr size_t kStep = step, kVector = kStep % kVectors;
      const auto panel = load<int8x16_t>(weights + 16 * kStep);
      unrolled<kRows>([&](size_t row) OPSERVE_LAMBDA {
        if constexpr (kStep > 0) add_products(row, (kStep - 1) % kVectors);
        products[row] = lower_products(words[row], panel);
      });
      unrolled<kRows>([&](size_t row) OPSERVE_LAMBDA {
        add_products(row, kVector);
        products[row] = upper_products(words[row], panel);
        if constexpr (kVector + 1 == kVectors && kStep < 3 * kVectors) turn(words[row]);
      });
    });
    unrolled<kRows>([&](size_t row) OPSERVE_LAMBDA { add_products(row, kVectors - 1); });
  }
}

// A core that runs in order stalls for two cycles on a load of 128 bits, but can pair one of 64 bits with a
// multiplication. So each vector of weights comes in halves, two vectors ahead of its use. The Cortex-A55 also pairs
// the instruction that joins the halves with a multiplication. The A53, which has no dot product, pairs it only with
// the next load.
template <class M, size_t kVectors>
OPSERVE_INLINE void add_vectors_in_order(typename M::Accumulators (&accumulators)[kMr][kVectors],
                                         const char* const (&elements)[kMr], ptrdiff_t& at, ptrdiff_t end,
                                         const char*& weights) {
#ifdef __ARM_FEATURE_DOTPROD
  constexpr bool kJoinsBesideLoad = false;
#else
  constexpr bool kJoinsBesideLoad = true;
#endif
  constexpr size_t kSteps = 16 / M::kWordBytes * kVectors, kPrefetchBytes = 512;
  using Weights = typename M::Weights;
  Weights current = load<Weights>(weights), next = load<Weights>(weights + 16);
  uint64_t upper_half = load<uint64_t>(weights + 24);
  for (; at <= end - 16; at += 16, weights += 16 * kSteps) {
    Vec<typename M::Element> words[kMr];
    unrolled<kMr>([&](auto row) OPSERVE_LAMBDA { words[row] = load<Vec<typename M::Element>>(elements[row] + at); });
    unrolled<kSteps>([&](auto step) OPSERVE_LAMBDA {
      constexpr size_t kStep = step, kAhead = 16 * (kStep + 2);
      const auto multiply_row = [&](size_t row) OPSERVE_LAMBDA {
        auto& sums = accumulators[row][kStep % kVectors];
        sums = M::template add<kStep / kVectors>(sums, words[row], current);
      };
      multiply_row(0);
      join_upper_half(next, upper_half);
      if constexpr (!kJoinsBesideLoad) multiply_row(1);
      const auto later = load_lower_half<Weights, kAhead>(weights);
      if constexpr (kJoinsBesideLoad) multiply_row(1);
      upper_half = load_upper_half<kAhead>(weights);
      multiply_row(2);
      if constexpr (kStep % 4 == 0) ask_for_line<kAhead + kPrefetchBytes>(weights);
      multiply_row(3);
      multiply_row(4);
      current = next, next = later;
    });
  }
}

}  // namespace opserve
