// Spreads edges through the weak candidates that touch them, in a map of marks whose rows have zeros on both sides.
#pragma once

#include "kernels/common/rows.hpp"

namespace opserve {

constexpr uint8_t kWeak = 0x80, kEdge = 0x40;

// It looks only at the rows from `begin` up to `end`, so threads can work on bands of their own.
class Hysteresis {
 public:
  Hysteresis(const Plane& marks, void* memory, size_t begin, size_t end)
      : width_(marks.width),
        stride_(marks.stride),
        first_(marks.row(memory, begin)),
        last_(marks.row(memory, end - 1)) {}

  // From every weak mark of a row that lies beside an edge.
  void spread_into(uint8_t* row) const {
    const uint8_t *above = row == first_ ? row : row - stride_, *below = row == last_ ? row : row + stride_;
    for (size_t x = 0; x < width_; x += kVectorBytes) {
      const Bytes marks = load<Bytes>(row + x);
      if (!any(I32(marks & kWeak))) continue;
      Bytes around{};
      for (const uint8_t* at : {above + x, below + x, static_cast<const uint8_t*>(row + x)}) {
        around |= load<Bytes>(at - 1) | load<Bytes>(at) | load<Bytes>(at + 1);
      }
      for_each_set((marks & (around + around) & kWeak) != 0, [&](size_t lane) {
        if (row[x + lane] == kWeak) flood(row + x + lane);
      });
    }
  }

 private:
  // Depth first, with no stack: the low bits of each new mark hold the step that led to it.
  void flood(uint8_t* const start) const {
    // Bit 8·column + 7 − row stands for a neighbour.
    const auto offset = [&](int bit) { return (6 - bit % 8) * stride_ + bit / 8 - 1; };
    const auto weak = [](const uint8_t* middle) { return load<uint32_t>(middle - 1) & 0x808080; };
    *start = kEdge;
    for (uint8_t* at = start;;) {
      const uint32_t above = at < first_ + width_ ? 0 : weak(at - stride_),
                     below = at >= last_ ? 0 : weak(at + stride_);
      if (const uint32_t around = above | (at[-1] & kWeak) >> 1 | (at[1] & kWeak) << 15 | below >> 2) {
        const int bit = __builtin_ctz(around);
        *(at += offset(bit)) = kEdge | bit;
      } else if (at == start) {
        return;
      } else {
        at -= offset(*at & ~kEdge);
      }
    }
  }

  size_t width_;
  ptrdiff_t stride_;
  uint8_t *first_, *last_;
};

}  // namespace opserve
