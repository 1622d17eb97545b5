// Walks a target in tiles, and brings each operand's elements into the same order.
#pragma once

#include "kernels/common/pointwise.hpp"

namespace opserve {

// A tile is some turns of one loop, with all of the loops inside it. So an operand's part of it is contiguous.
class Tiling {
 public:
  static constexpr size_t kSize = 1024, kMostLoops = 8;

  struct Tile {
    size_t first, count, turns;
    size_t index[kMostLoops];
  };

  // `long_tiles` keep within the last loop. They are too long to be staged.
  explicit Tiling(const Arguments& arguments, bool long_tiles = false)
      : counts_(arguments.integers("counts")), cut_(counts_.size() - 1) {
    while (!long_tiles && cut_ > 0 && block_ * counts_[cut_] <= kSize) block_ *= counts_[cut_--];
    turns_ = std::min<size_t>(long_tiles ? 4 * kSize : kSize / block_, counts_[cut_]);
    tiles_ = divide_up(counts_[cut_], turns_);
    for (size_t loop = 0; loop < cut_; ++loop) tiles_ *= counts_[loop];
  }

  // Calls body(begin, end) for ranges of tiles.
  template <class Body>
  void share_out(Workers& workers, const Body& body) const {
    workers.for_ranges(tiles_, workers.task_bytes() / sizeof(float) / (turns_ * block_), body);
  }

  template <class Body>
  OPSERVE_INLINE void for_each_tile(size_t begin, size_t end, const Body& body) const {
    const size_t length = counts_[cut_], parts = divide_up(length, turns_);
    Tile tile;
    tile.index[cut_] = begin % parts * turns_;
    tile.first = (begin / parts * length + tile.index[cut_]) * block_;
    for (size_t loop = cut_, rest = begin / parts; loop--; rest /= counts_[loop])
      tile.index[loop] = rest % counts_[loop];
    for (; begin < end; ++begin, tile.first += tile.count) {
      tile.turns = std::min(turns_, length - tile.index[cut_]);
      tile.count = tile.turns * block_;
      body(tile);
      tile.index[cut_] += tile.turns;
      for (size_t loop = cut_; loop > 0 && tile.index[loop] == size_t(counts_[loop]); ++tile.index[--loop])
        tile.index[loop] = 0;
    }
  }

 private:
  friend class Operand;

  std::vector<int64_t> counts_;
  size_t cut_, block_ = 1, turns_, tiles_;
};

// What a thread keeps of an operand. Tile after tile often needs the same elements.
template <class T>
struct Staged {
  alignas(64) T elements[Tiling::kSize + kLanesOf<T>];
  size_t offset = 0, count = 0;
};

class Operand {
 public:
  Operand(const Tiling& tiling, const std::vector<int64_t>& strides)
      : counts_(tiling.counts_), strides_(strides), cut_(tiling.cut_) {
    for (size_t loop = cut_ + 1; loop < counts_.size(); ++loop) block_ *= strides_[loop] ? counts_[loop] : 1;
    repeats_ = std::count(strides_.begin() + cut_, strides_.end(), 0);
  }

  OPSERVE_INLINE size_t offset_of(const Tiling::Tile& tile) const {
    size_t offset = 0;
    for (size_t loop = 0; loop <= cut_; ++loop) offset += tile.index[loop] * strides_[loop];
    return offset;
  }

  // The operand's elements for a tile. read(offset, count, buffer) returns its own, in `buffer` or where they lie.
  template <class T, class Read>
  OPSERVE_INLINE const T* fetch(const Tiling::Tile& tile, Staged<T>& staged, const Read& read) const {
    const size_t offset = offset_of(tile);
    if (!repeats_) return read(offset, tile.count, staged.elements);
    if (offset != staged.offset || tile.count > staged.count) {
      T own[Tiling::kSize];
      spread(cut_, tile.turns, read(offset, strides_[cut_] ? tile.turns * block_ : block_, own), staged.elements);
      staged.offset = offset, staged.count = tile.count;
    }
    return staged.elements;
  }

  // The same for one that is read as it is stored.
  template <class T>
  OPSERVE_INLINE const T* fetch_stored(const Tiling::Tile& tile, Staged<T>& staged, const void* tensor) const {
    return fetch(tile, staged, [=](size_t at, size_t, T*) { return static_cast<const T*>(tensor) + at; });
  }

 private:
  // Returns the end of what it wrote, and may write a vector further.
  template <class T>
  T* spread(size_t loop, size_t turns, const T* from, T* to) const {
    const size_t stride = strides_[loop], last = counts_.size() - 1;
    const auto repeat = [&to](const T* element, size_t count) {
      const Vec<T> same = splat(load<T>(element));
      for (size_t i = 0; i < count; i += kLanesOf<T>) store(to + i, same);
      to += count;
    };
    if (loop == last && stride) {
      std::memcpy(to, static_cast<const void*>(from), turns * sizeof(T));
      to += turns;
    } else if (loop == last) {
      repeat(from, turns);
    } else if (loop + 1 == last && !strides_[last]) {
      for (size_t turn = 0, count = counts_[last]; turn < turns; ++turn) repeat(from + turn * stride, count);
    } else {
      for (size_t turn = 0; turn < turns; ++turn) to = spread(loop + 1, counts_[loop + 1], from + turn * stride, to);
    }
    return to;
  }

  std::vector<int64_t> counts_, strides_;
  size_t cut_, block_ = 1;
  bool repeats_;
};

}  // namespace opserve
