// Vector types of kVectorBytes, which the including header sets. They are the compiler's own, so arithmetic,
// comparisons, `?:` and indexing work on every instruction set.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>
#include <utility>

#define OPSERVE_INLINE inline __attribute__((always_inline))
#define OPSERVE_LAMBDA __attribute__((always_inline))

// An attribute that steers GCC away from slow code, and that Clang does not know.
#ifdef __clang__
#define OPSERVE_FOR_GCC(attribute)
#else
#define OPSERVE_FOR_GCC(attribute) __attribute__((attribute))
#endif

namespace opserve::simd {

template <class T, size_t N>
struct VectorOf {
  typedef T type __attribute__((vector_size(N * sizeof(T))));
};

template <class T>
constexpr size_t kLanesOf = kVectorBytes / sizeof(T);
template <class T, size_t N = kLanesOf<T>>
using Vec = typename VectorOf<T, N>::type;

using F32 = Vec<float>;
using F64 = Vec<double>;
using I32 = Vec<int32_t>;
using U32 = Vec<uint32_t>;
using U64 = Vec<uint64_t>;
using Bytes = Vec<uint8_t>;

constexpr size_t kLanes = kLanesOf<float>;

// Four vectors of 32-bit lanes: as many elements as one vector of bytes has.
constexpr size_t kQuad = 4 * kLanes;
template <class V>
using Quad = std::array<V, 4>;

struct Half {
  uint16_t bits;
};

enum class Rounding { kNearestEven, kNearestAway, kTowardZero };

// Inputs may be unaligned, and so may any vector within a tensor. These two take any address.
template <class V>
OPSERVE_INLINE V load(const void* from) {
  V value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

template <class V>
OPSERVE_INLINE void store(void* to, V value) {
  std::memcpy(to, &value, sizeof value);
}

template <class To, class From>
OPSERVE_INLINE To bits_as(From value) {
  static_assert(sizeof(To) == sizeof(From));
  return load<To>(&value);
}

// x − 0 is x for every x, which x + 0 is not for −0.
template <class T>
OPSERVE_INLINE Vec<T> splat(T value) {
  return value - Vec<T>{};
}

// A vector of the lanes f(0), f(1) and so on.
template <class V, class F, size_t... kIndex>
constexpr V make_lanes(const F& f, std::index_sequence<kIndex...>) {
  return V{static_cast<std::decay_t<decltype(V{}[0])>>(f(kIndex))...};
}
template <class V, class F>
constexpr V make_lanes(const F& f) {
  return make_lanes<V>(f, std::make_index_sequence<sizeof(V) / sizeof(V{}[0])>{});
}

// Lane i of the result is the lane lanes[i] of `a`, or of `a` and then `b`. Indices wrap around.
#ifdef __clang__
// Clang has no such builtin, but makes one shuffle of these moves once it sees that `lanes` is constant.
template <class V, class Lanes, size_t... kIndex>
OPSERVE_INLINE V shuffle(V a, V b, Lanes lanes, std::index_sequence<kIndex...>) {
  constexpr size_t kCount = sizeof...(kIndex);
  return V{((lanes[kIndex] & kCount) ? b : a)[lanes[kIndex] & (kCount - 1)]...};
}
template <class V, class Lanes>
OPSERVE_INLINE V shuffle(V a, V b, Lanes lanes) {
  return shuffle(a, b, lanes, std::make_index_sequence<sizeof(V) / sizeof(a[0])>{});
}
template <class V, class Lanes>
OPSERVE_INLINE V shuffle(V a, Lanes lanes) {
  return shuffle(a, a, lanes);
}
#else
template <class V, class Lanes>
OPSERVE_INLINE V shuffle(V a, V b, Lanes lanes) {
  return __builtin_shuffle(a, b, lanes);
}
template <class V, class Lanes>
OPSERVE_INLINE V shuffle(V a, Lanes lanes) {
  return __builtin_shuffle(a, lanes);
}
#endif

constexpr I32 kLaneIndex = make_lanes<I32>([](size_t lane) { return lane; });
OPSERVE_INLINE I32 first_lanes(size_t count) { return kLaneIndex < static_cast<int32_t>(count); }

// Stores fewer than N lanes.
template <size_t N = kLanes>
OPSERVE_INLINE void store_in_pieces(float* to, size_t count, Vec<float, N> value) {
  if constexpr (N == 2) {
    if (count & 1) store(to, value[0]);
  } else {
    const auto halves = bits_as<std::array<Vec<float, N / 2>, 2>>(value);
    if (count & N / 2) store(to, halves[0]);
    store_in_pieces<N / 2>(to + (count & N / 2), count, count & N / 2 ? halves[1] : halves[0]);
  }
}

// Calls f(std::integral_constant) for 0 to N − 1. Arrays that are indexed only this way stay in registers.
template <class F, size_t... kIndex>
OPSERVE_INLINE void unrolled(const F& f, std::index_sequence<kIndex...>) {
  (f(std::integral_constant<size_t, kIndex>{}), ...);
}
template <size_t N, class F>
OPSERVE_INLINE void unrolled(const F& f) {
  unrolled(f, std::make_index_sequence<N>{});
}

// Builds a quad from f(0) to f(3).
template <class F>
OPSERVE_INLINE auto quad(const F& f) {
  return Quad<decltype(f(0))>{f(0), f(1), f(2), f(3)};
}

}  // namespace opserve::simd
