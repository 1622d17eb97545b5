// Mean and variance in one pass over memory, as accurate at a large mean as at zero.
//
// Values are taken in blocks. Each block sums d and d², where d is the distance from a pivot: the mean so far.
// However far a block lies from that mean, the distance is part of the true variance, so nothing large cancels.
// Blocks are merged in double by the pairwise update of Chan, Golub and LeVeque.
#pragma once

#include <cmath>

#include "kernels/common/kernel.hpp"

namespace opserve {

struct Moments {
  double count = 0, mean = 0, squares = 0;  // `squares` sums the squared distances from the mean.

  // From the sums of d and d² over `count` values at distances d from `pivot`.
  static Moments around(double pivot, double count, double sum, double sum_squared) {
    const double shift = sum / count;
    return {count, pivot + shift, sum_squared - sum * shift};
  }

  void merge(const Moments& other) {
    const double share = other.count / (count + other.count), delta = other.mean - mean;
    squares += other.squares + delta * delta * count * share;
    // An infinite mean must stay one, and ∞ + (x − ∞) would be NaN.
    mean = std::isinf(mean) ? mean + other.mean : mean + delta * share;
    count += other.count;
  }

  // Rounding can leave a hair below zero. NaN stays NaN.
  double variance() const { return (squares < 0 ? 0 : squares) / count; }
};

// F32 squares overflow from 1e19 and vanish under 1e-19. Values with such a variance are measured again in double.
inline bool needs_double(double spread) { return !(spread > 1e-30 && spread < 1e30); }

// A pivot must be finite, or one infinite value would make every distance NaN.
template <class Real>
OPSERVE_INLINE Real pivot_near(double mean) {
  return std::abs(mean) <= std::numeric_limits<Real>::max() ? static_cast<Real>(mean) : 0;
}

// Whether zero can stand in for a mean, which saves a subtraction for each value. F16 has digits to spare in F32.
template <class T>
OPSERVE_INLINE bool is_near_zero(const Moments& moments) {
  return moments.mean * moments.mean * moments.count < (std::is_same_v<T, Half> ? 64 : 1) * moments.squares;
}

template <class Real, class T>
OPSERVE_INLINE Moments block_moments(const T* values, size_t count, Real pivot) {
  using V = Vec<Real>;
  constexpr size_t kStep = kLanesOf<Real>;
  const V center = splat(pivot);
  Quad<V> sums{}, squares{};
  const auto take = [&](int i, V x) {
    const V distance = x - center;
    sums[i] += distance;
    squares[i] = multiply_add(distance, distance, squares[i]);
  };
  size_t at = 0;
  for (; at + 4 * kStep <= count; at += 4 * kStep) {
    prefetch_span<4 * kStep * sizeof(T)>(values + at, stream_ahead());
    for (int i = 0; i < 4; ++i) take(i, load_as<Real>(values + at + i * kStep));
  }
  for (; at + kStep <= count; at += kStep) take(0, load_as<Real>(values + at));
  if (at < count) take(1, load_first<Real>(values + at, count - at, center));

  const auto total = [](const Quad<V>& parts) {
    return sum_lanes<Real>((parts[0] + parts[1]) + (parts[2] + parts[3]));
  };
  return Moments::around(pivot, count, total(sums), total(squares));
}

// Adds `count` contiguous values to `moments`, summing in Real.
template <class Real, class T>
void accumulate(Moments& moments, const T* values, size_t count) {
  constexpr size_t kBlock = 64 * kQuad;  // 64 additions to each lane keep F32 sums good to a few ulps.
  if (moments.count == 0) {
    // There is no mean yet: take it from a rough pass over a short first block.
    const size_t first = count <= 8 * kQuad ? count : 4 * kQuad;
    const Real guess = pivot_near<Real>(block_moments<Real>(values, first, 0).mean);
    moments = block_moments(values, first, guess);
    values += first;
    count -= first;
  }
  while (count) {
    // A block may not outweigh what came before by much, or its distance from the pivot would swamp its variance.
    const size_t length = std::min({count, kBlock, round_up(4 * static_cast<size_t>(moments.count), kQuad)});
    moments.merge(is_near_zero<T>(moments) ? block_moments<Real>(values, length, 0)
                                           : block_moments(values, length, pivot_near<Real>(moments.mean)));
    values += length;
    count -= length;
  }
}

}  // namespace opserve
