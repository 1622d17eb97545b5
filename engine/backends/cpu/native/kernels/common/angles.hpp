// The direction of a vector, in turns from 0 to 1. engine/backends/opencl/kernels/common/angles.cl rounds alike.
#pragma once

#include "kernels/common/rows.hpp"

namespace opserve {

// Odd polynomials for atan(t) / 2π from 0 to 1, with the least greatest error: 0.035° and 0.0001°.
inline constexpr std::array kRoughArctangent = {0.158416133f, -0.0459464512f, 0.0126271752f};
inline constexpr std::array kFineArctangent = {0.159151317f,  -0.0529385665f, 0.0308029031f,
                                               -0.018529839f, 0.0083790743f,  -0.00186515375f};

// For whole numbers x and y. With kFolded, opposite directions count as one, from 0 to ½.
template <const auto& kTerms, bool kFolded>
OPSERVE_INLINE F32 turns(F32 x, F32 y) {
  const F32 across = absolute(x), down = absolute(y);
  const F32 t = min_number(across, down) / max_number(max_number(across, down), splat(1.0f)), square = t * t;
  F32 angle = splat(kTerms.back());
  for (size_t k = kTerms.size() - 1; k-- > 0;) angle = angle * square + kTerms[k];
  angle *= t;
  angle = down > across ? 0.25f - angle : angle;
  if constexpr (kFolded) return x * y < 0 ? 0.5f - angle : angle;
  angle = x < 0 ? 0.5f - angle : angle;
  return y < 0 ? 1 - angle : angle;
}

}  // namespace opserve
