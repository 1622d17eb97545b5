// The instructions that sum products, in one form. In each multiplier:
//
//   kName                  what engine/backends/cpu/micro_kernels.py calls it
//   Element, Weight        the types that the source and the weights are brought to
//   kDepth                 how many neighbouring elements, a word, go into one lane's sum at once
//   Accumulators, Weights  a vector of accumulators, and the word of weights of each of its lanes
//   load_word(row, at)     a vector that `add<0>` takes the word from
//   add<kWord>(accumulators, elements, weights)   multiplies by one of the vector's words; only NEON can choose
#pragma once

#include "simd/simd.hpp"

namespace opserve::simd {

// How the elements of a tile's rows meet the weights.
enum class Pairing {
  kWord,       // One word at a time meets a word of each output channel.
  kTwoRows,    // Two rows' words meet the words of two output channels.
  kRotations,  // Each of a vector's words meets another output channel, and then the vector turns.
};

template <class ElementType, class WeightType, size_t kElements, class Accumulator>
struct Multiplier {
  using Element = ElementType;
  using Weight = WeightType;
  using Scalar = Accumulator;
  using Accumulators = Vec<Accumulator>;
  using Weights = Vec<Weight, kLanesOf<Accumulator> * kElements>;
  static constexpr size_t kDepth = kElements, kWordBytes = kElements * sizeof(Element);
  static constexpr ptrdiff_t kChannels = kLanesOf<Accumulator>;  // Of one vector.
  static constexpr bool kIsFloat = !std::is_integral_v<Accumulator>;
  static constexpr Pairing kPairing = Pairing::kWord;

  static OPSERVE_INLINE Vec<Element> repeat(const char* word) {
    using Word = std::conditional_t<kWordBytes == 2, int16_t, std::conditional_t<kElements == 1, Element, int32_t>>;
    return bits_as<Vec<Element>>(splat(load<Word>(word)));
  }
  static OPSERVE_INLINE Vec<Element> load_word(const char* row, ptrdiff_t at) { return repeat(row + at); }
};

// For `multiply_add` on I32, where each lane has its own element.
struct WideMultiplier : Multiplier<int32_t, int32_t, 1, int32_t> {
  static constexpr const char* kName = "int8-widened";
};

}  // namespace opserve::simd

#ifdef OPSERVE_NEON
#include "simd/multipliers_neon.hpp"
#else
#include "simd/multipliers_portable.hpp"
#endif
