// The transforms of Winograd's F(kTile, 3) along one axis. They evaluate polynomials at 0, at pairs ±p, and at
// infinity, and interpolate their product.
#pragma once

#include "kernels/common/kernel.hpp"

namespace opserve {

template <int kTile, class Real>
struct Transforms;

template <class Real>
struct Transforms<2, Real> {
  using V = Vec<Real>;
  template <size_t N>
  using Line = std::array<V, N>;

  static OPSERVE_INLINE Line<4> of_elements(const Line<4>& d) {
    return {d[2] - d[0], d[2] + d[1], d[2] - d[1], d[3] - d[1]};
  }

  static OPSERVE_INLINE Line<4> of_weights(const Line<3>& g) {
    const V even = g[0] + g[2];
    return {-g[0], (even + g[1]) * .5f, (even - g[1]) * .5f, g[2]};
  }

  static OPSERVE_INLINE Line<2> of_products(const Line<4>& m) { return {m[0] + m[1] + m[2], m[1] - m[2] + m[3]}; }
};

// These points round several times less than the usual ±1 and ±2, and their powers are still exact.
template <class Real>
struct Transforms<4, Real> {
  using V = Vec<Real>;
  template <size_t N>
  using Line = std::array<V, N>;
  static constexpr float a = .625f, b = 1.5f, aa = a * a, bb = b * b;

  static OPSERVE_INLINE V times(float factor, V x) { return splat(Real(factor)) * x; }
  static OPSERVE_INLINE V plus(V sum, float factor, V x) { return multiply_add(splat(Real(factor)), x, sum); }

  static OPSERVE_INLINE Line<6> of_elements(const Line<6>& d) {
    const V even_a = plus(d[4], -bb, d[2]), odd_a = plus(d[3], -bb, d[1]);
    const V even_b = plus(d[4], -aa, d[2]), odd_b = plus(d[3], -aa, d[1]);
    return {plus(even_a, -aa, plus(d[2], -bb, d[0])),
            plus(even_a, a, odd_a),
            plus(even_a, -a, odd_a),
            plus(even_b, b, odd_b),
            plus(even_b, -b, odd_b),
            plus(plus(d[5], -bb, d[3]), -aa, odd_a)};
  }

  static OPSERVE_INLINE Line<6> of_weights(const Line<3>& g) {
    constexpr float kAtA = 1 / (2 * aa * (aa - bb)), kAtB = 1 / (2 * bb * (bb - aa));
    const V even_a = plus(g[0], aa, g[2]), even_b = plus(g[0], bb, g[2]);
    return {g[0] * (1 / (aa * bb)),       plus(even_a, a, g[1]) * kAtA,  plus(even_a, -a, g[1]) * kAtA,
            plus(even_b, b, g[1]) * kAtB, plus(even_b, -b, g[1]) * kAtB, g[2]};
  }

  static OPSERVE_INLINE Line<4> of_products(const Line<6>& m) {
    const V even_a = m[1] + m[2], odd_a = m[1] - m[2], even_b = m[3] + m[4], odd_b = m[3] - m[4];
    return {m[0] + even_a + even_b, plus(times(a, odd_a), b, odd_b), plus(times(aa, even_a), bb, even_b),
            plus(plus(m[5], aa * a, odd_a), bb * b, odd_b)};
  }
};

// Applies `transform` down the columns and then along the rows of a square, from read(y, x) to write(y, x, value).
template <size_t kIn, size_t kOut, auto transform, class Read, class Write>
OPSERVE_INLINE void transform_square(const Read& read, const Write& write) {
  using Line = std::array<decltype(read(0, 0)), kIn>;
  Line rows[kOut];
  unrolled<kIn>([&](auto x) OPSERVE_LAMBDA {
    Line column;
    unrolled<kIn>([&](auto y) OPSERVE_LAMBDA { column[y] = read(y, x); });
    const auto done = transform(column);
    unrolled<kOut>([&](auto y) OPSERVE_LAMBDA { rows[y][x] = done[y]; });
  });
  unrolled<kOut>([&](auto y) OPSERVE_LAMBDA {
    const auto done = transform(rows[y]);
    unrolled<kOut>([&](auto x) OPSERVE_LAMBDA { write(y, x, done[x]); });
  });
}

}  // namespace opserve
