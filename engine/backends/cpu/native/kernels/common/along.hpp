// A tensor seen as [outer, length, inner], for work along its middle axis.
#pragma once

#include "kernels/common/pointwise.hpp"
#include "kernels/common/reduce.hpp"

namespace opserve {

struct Along {
  size_t outer, length, inner;

  explicit Along(const Arguments& arguments)
      : outer(arguments.size("outer")), length(arguments.size("length")), inner(arguments.size("inner")) {}

  // Calls body(index along `outer`, first column, how many) for strips of up to `width` columns.
  template <class Body>
  void for_each_strip(Workers& workers, size_t width, const Body& body) const {
    const size_t strips = divide_up(inner, width), bytes = sizeof(float) * length * std::min(width, inner);
    workers.for_ranges(outer * strips, kTaskBytes / bytes, [&](size_t begin, size_t end) {
      for (size_t item = begin / strips, column = begin % strips * width; begin < end; ++begin) {
        body(item, column, std::min(width, inner - column));
        if ((column += width) >= inner) column = 0, ++item;
      }
    });
  }
};

// Merges term(x) of `count` elements. Lanes past the end hold `neutral` instead.
template <class Term, class Merge>
OPSERVE_INLINE float fold_row(const float* row, size_t count, float neutral, const Term& term, const Merge& merge) {
  F32 total = splat(neutral);
  const float* const end = row + count;
  if (count >= kQuad) {
    auto totals = quad([&](int i) { return term(load<F32>(row + i * kLanes)); });
    for (const float* const quads_end = end - count % kQuad; (row += kQuad) != quads_end;) {
      totals = quad([&](int i) { return merge(totals[i], term(load<F32>(row + i * kLanes))); });
    }
    total = merge(merge(totals[0], totals[1]), merge(totals[2], totals[3]));
  }
  for (; size_t(end - row) >= kLanes; row += kLanes) total = merge(total, term(load<F32>(row)));
  if (row != end) total = merge(total, first_lanes(end - row) ? term(load_part(row, end - row)) : splat(neutral));
  return fold_lanes(total, merge);
}

// How many terms a lane may sum in F32 before the sum moves on to F64.
constexpr size_t kTermsPerSum = 64;

}  // namespace opserve
