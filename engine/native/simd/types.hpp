// Vector types of kVectorBytes, which the including header sets. They are the compiler's own, so arithmetic,
// comparisons, `?:` and indexing work on every instruction set.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

#define OPSERVE_INLINE inline __attribute__((always_inline))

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

// Tensors may be unaligned, so all access to them goes through these two.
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

// Builds a quad from f(0) to f(3).
template <class F>
OPSERVE_INLINE auto quad(const F& f) {
  return Quad<decltype(f(0))>{f(0), f(1), f(2), f(3)};
}

}  // namespace opserve::simd
