// The vocabulary that kernels are written in. Each instruction set's header defines these:
//
//   kVectorBytes, kFusedMultiplyAdd
//   multiply_add(a, b, c)            a·b + c on F32 and F64; rounded once if kFusedMultiplyAdd
//   min_number(a, b), max_number     of F32; `b` where `a` is NaN
//   minimum(a, b), maximum           of F32; NaN where either is
//   clamp(x, low, high), at_least    of F32; NaN where `x` is
//   square_root(x)                   of F32
//   quick_quotient(a, b)             of F32, to a few roundings, for a `b` of 1 or more
//   any(mask)                        whether any bit is set
//   load_part(float*, count)         fewer than kLanes elements, and zeros; store_part is the reverse
//   ByteTable(entries)(bytes)        each byte's entry among 256
//   to_integer<Rounding>(x)          F32 to I32; saturates, and NaN gives 0
//   to_small_integer<Rounding>(x)    the same, but past ±2^15 it may give any value that is no nearer to zero than that
//   to_nearest_integer(x)            for an x that is known to lie within ±2^15; ties go to even
//   to_f64(x)                        half a vector of F32 or I32, widened
//   load_f32(Half*), store_f32       one vector, widened or rounded to nearest even
//   load_integers(T*, offset)        a quad of 8- or 16-bit integers, less `offset`, as I32
//   store_integers(T*, quad, offset) the reverse, with saturation; 16-bit types take no offset
//   load_channels<K>(bytes)          K vectors of interleaved bytes, as one vector per channel in any pixel order
//   ByteSums                         the sum and the sum of squares of up to kByteSumsCapacity vectors of bytes
//   prefetch(p), prefetch_to_write   hints; any address will do
#pragma once

#include OPSERVE_SIMD_HEADER

namespace opserve::simd {

// A 32-bit lane of ByteSums gains at most 4·255² from each vector.
constexpr size_t kByteSumsCapacity = 16384;

OPSERVE_INLINE F32 load_f32(const float* from) { return load<F32>(from); }
OPSERVE_INLINE void store_f32(float* to, F32 value) { store(to, value); }

constexpr float kInfinity = std::numeric_limits<float>::infinity();

OPSERVE_INLINE F32 absolute(F32 x) { return bits_as<F32>(bits_as<U32>(x) & 0x7FFFFFFF); }
OPSERVE_INLINE U32 sign_bit(F32 x) { return bits_as<U32>(x) & 0x80000000u; }

// Any count up to kLanes.
OPSERVE_INLINE F32 load_some(const float* from, size_t count) {
  return count < kLanes ? load_part(from, count) : load<F32>(from);
}
OPSERVE_INLINE void store_some(float* to, size_t count, F32 value) {
  count < kLanes ? store_part(to, count, value) : store(to, value);
}

OPSERVE_INLINE F32 to_f32(I32 value) { return __builtin_convertvector(value, F32); }

OPSERVE_INLINE Quad<I32> load_integers(const int32_t* from, int) {
  return quad([&](int i) { return load<I32>(from + i * kLanes); });
}

OPSERVE_INLINE void store_integers(int32_t* to, const Quad<I32>& values, int) {
  for (int i = 0; i < 4; ++i) store(to + i * kLanes, values[i]);
}

// One vector of Real, from as many elements of any numeric type.
template <class Real, class T>
OPSERVE_INLINE Vec<Real> load_as(const T* from) {
  constexpr size_t kCount = kLanesOf<Real>;
  if constexpr (!std::is_same_v<T, Half>) {
    const auto stored = load<Vec<T, kCount>>(from);
    if constexpr (sizeof(Real) == 8 && sizeof(T) < 4) {
      return to_f64(__builtin_convertvector(stored, Vec<int32_t, kCount>));
    } else if constexpr (sizeof(Real) == 8 && (std::is_same_v<T, float> || std::is_same_v<T, int32_t>)) {
      return to_f64(stored);
    } else {
      return __builtin_convertvector(stored, Vec<Real>);
    }
  } else if constexpr (kCount == kLanes) {
    return load_f32(from);
  } else {
    Half padded[kLanes] = {};
    std::memcpy(padded, from, kCount * sizeof(Half));
    const F32 wide = load_f32(padded);
    return to_f64(load<Vec<float, kCount>>(&wide));
  }
}

// The first `count` lanes from memory, and `filler` in the others.
template <class Real, class T>
inline Vec<Real> load_first(const T* from, size_t count, Vec<Real> filler) {
  using Index = std::conditional_t<sizeof(Real) == 4, int32_t, int64_t>;
  T padded[kLanesOf<Real>] = {};
  std::memcpy(padded, static_cast<const void*>(from), count * sizeof(T));
  Vec<Index> lane;
  for (size_t i = 0; i < kLanesOf<Real>; ++i) lane[i] = i;
  return lane < static_cast<Index>(count) ? load_as<Real>(padded) : filler;
}

template <class T>
inline void store_first(T* to, size_t count, F32 value) {
  T padded[kLanes];
  store_f32(padded, value);
  std::memcpy(static_cast<void*>(to), padded, count * sizeof(T));
}

// Merges halves until one lane is left. `merge` takes vectors of any length, and scalars.
template <class T, size_t N = kLanesOf<T>, class Merge>
OPSERVE_INLINE T merge_lanes(Vec<T, N> value, const Merge& merge) {
  if constexpr (N == 2) {
    return merge(value[0], value[1]);
  } else {
    const auto halves = bits_as<std::array<Vec<T, N / 2>, 2>>(value);
    return merge_lanes<T, N / 2>(merge(halves[0], halves[1]), merge);
  }
}

template <class T>
OPSERVE_INLINE T sum_lanes(Vec<T> value) {
  return merge_lanes<T>(value, [](auto a, auto b) OPSERVE_LAMBDA { return a + b; });
}

// Merges the lanes by a function that takes only whole vectors.
template <size_t kReach = kLanes / 2, class Merge>
OPSERVE_INLINE float fold_lanes(F32 value, const Merge& merge) {
  value = merge(value, shuffle(value, kLaneIndex ^ int(kReach)));
  if constexpr (kReach > 1) return fold_lanes<kReach / 2>(value, merge);
  return value[0];
}

// Asks for the cache lines of `Size` bytes that start `ahead` bytes after `at`.
template <size_t Size, bool Write = false>
OPSERVE_INLINE void prefetch_span(const void* at, size_t ahead) {
  for (size_t line = 0; line < Size; line += 64) {
    const auto* address = reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(at) + ahead + line);
    Write ? prefetch_to_write(address) : prefetch(address);
  }
}

}  // namespace opserve::simd
