// The multipliers of NEON. Most are an instruction of assembly: GCC 12 turns the intrinsics that take a lane into a
// copy of that lane and a plain multiplication, or moves the accumulators between registers. Being volatile, they stay
// in the order that a loop gives them.
#pragma once

namespace opserve::simd {

// A tile's accumulators take 20 of the 32 registers, which leaves room for a vector of each row and for the weights.
constexpr size_t kMr = 5, kTileVectors = 4;
constexpr bool kMultipliesByLane = true;

// Two vectors at a time. The compiler would load repeated accumulators once and copy them, which takes the pipes that
// multiply, and it pairs few stores.
template <size_t kFirst = 0, class V, size_t kCount>
OPSERVE_INLINE void load_vectors(const void* from, V (&vectors)[kCount]) {
  const auto& memory = *static_cast<const char(*)[sizeof vectors]>(from);
  if constexpr (kFirst + 1 < kCount) {
    asm volatile("ldp %q0, %q1, [%2, %c3]"
                 : "=w"(vectors[kFirst]), "=w"(vectors[kFirst + 1])
                 : "r"(from), "i"(16 * kFirst), "m"(memory));
    load_vectors<kFirst + 2>(from, vectors);
  } else if constexpr (kFirst < kCount) {
    asm volatile("ldr %q0, [%1, %c2]" : "=w"(vectors[kFirst]) : "r"(from), "i"(16 * kFirst), "m"(memory));
  }
}

template <size_t kFirst = 0, class V, size_t kCount>
OPSERVE_INLINE void store_vectors(char* to, const V (&vectors)[kCount]) {
  if constexpr (kFirst + 1 < kCount) {
    auto& memory = *reinterpret_cast<char(*)[sizeof vectors]>(to);
    asm("stp %q1, %q2, [%3, %c4]"
        : "+m"(memory)
        : "w"(vectors[kFirst]), "w"(vectors[kFirst + 1]), "r"(to), "i"(16 * kFirst));
    store_vectors<kFirst + 2>(to, vectors);
  } else if constexpr (kFirst < kCount) {
    store(to + 16 * kFirst, vectors[kFirst]);
  }
}

template <class Element, class Weight, size_t kElements, class Accumulator>
struct ByLane : Multiplier<Element, Weight, kElements, Accumulator> {
  // Filling the other lanes too would take a turn of the pipes that multiply.
  static OPSERVE_INLINE Vec<Element> load_word(const char* row, ptrdiff_t at) {
    Vec<Element> word;
    if constexpr (kElements * sizeof(Element) == 2) {
      asm volatile("ldr %h0, [%1, %2]" : "=w"(word) : "r"(row), "r"(at));
    } else {
      asm volatile("ldr %s0, [%1, %2]" : "=w"(word) : "r"(row), "r"(at));
    }
    return word;
  }
};

struct FloatMultiplier : ByLane<float, float, 1, float> {
  static constexpr const char* kName = "f32";

  template <int kWord>
  static OPSERVE_INLINE F32 add(F32 sums, F32 elements, F32 weights) {
    asm volatile("fmla %0.4s, %1.4s, %2.s[%c3]" : "+w"(sums) : "w"(weights), "w"(elements), "i"(kWord));
    return sums;
  }
};

#ifdef OPSERVE_F16

struct HalfMultiplier : ByLane<float16_t, float16_t, 1, float16_t> {
  static constexpr const char* kName = "f16";

  // A lane of 16 bits must come from one of the first 16 registers, which is what "x" asks for.
  template <int kWord>
  static OPSERVE_INLINE F16 add(F16 sums, F16 elements, F16 weights) {
    asm volatile("fmla %0.8h, %1.8h, %2.h[%c3]" : "+w"(sums) : "w"(weights), "x"(elements), "i"(kWord));
    return sums;
  }
};

#define OPSERVE_FLOAT_MULTIPLIERS FloatMultiplier, HalfMultiplier
#else
#define OPSERVE_FLOAT_MULTIPLIERS FloatMultiplier
#endif

// Lane by lane, for values that fit 16 bits. A weight is kept as `narrow_weight` gives it.
OPSERVE_INLINE I32 multiply_add(I32 elements, I32 weights, I32 accumulators) {
  return vmlaq_s32(accumulators, elements, weights);
}
constexpr int32_t narrow_weight(int32_t weight) { return weight; }

#if defined(__ARM_FEATURE_MATMUL_INT8)

struct ByteMultiplier : Multiplier<int8_t, int8_t, 8, int32_t> {
  static constexpr const char* kName = "int8-matrix";
  static constexpr Pairing kPairing = Pairing::kTwoRows;
};

#define OPSERVE_BYTE_MULTIPLIERS ByteMultiplier

#elif defined(__ARM_FEATURE_DOTPROD)

struct ByteMultiplier : ByLane<int8_t, int8_t, 4, int32_t> {
  static constexpr const char* kName = "int8-dot";

  template <int kWord>
  static OPSERVE_INLINE I32 add(I32 sums, Vec<int8_t> elements, Weights weights) {
    asm volatile("sdot %0.4s, %1.16b, %2.4b[%c3]" : "+w"(sums) : "w"(weights), "w"(elements), "i"(kWord));
    return sums;
  }
};

#define OPSERVE_BYTE_MULTIPLIERS ByteMultiplier

#else

// Four products an instruction.
struct ByteMultiplier : ByLane<int16_t, int16_t, 1, int32_t> {
  static constexpr const char* kName = "int8-widened";

  template <int kWord>
  static OPSERVE_INLINE I32 add(I32 sums, Vec<int16_t> elements, Weights weights) {
    asm volatile("smlal %0.4s, %1.4h, %2.h[%c3]" : "+w"(sums) : "w"(weights), "x"(elements), "i"(kWord));
    return sums;
  }
};

// Eight products of bytes in one pipe, while the other adds the eight before in pairs. Each is exact in 16 bits.
struct PairMultiplier : Multiplier<int8_t, int8_t, 2, int32_t> {
  static constexpr const char* kName = "int8-pairs";
  static constexpr Pairing kPairing = Pairing::kRotations;

  template <int>
  static OPSERVE_INLINE I32 add(I32 sums, Vec<int8_t> elements, Weights weights) {
    return vpadalq_s16(sums, vmull_s8(vget_low_s8(elements), weights));
  }
};

#define OPSERVE_BYTE_MULTIPLIERS ByteMultiplier, PairMultiplier

#endif

}  // namespace opserve::simd
