// Copies runs of `run` bytes over a nest of axes, outermost first, each with a stride on both sides.
// engine/moves.py merges the axes beforehand. The two innermost decide which loop does the work.
// Buffers: source, target.
#include "kernels/common/transpose.hpp"

namespace opserve {
namespace {

struct Axis {
  size_t count;
  ptrdiff_t source, target;
};

// Copies `rows.count` rows of `columns.count` runs each.
using CopyRows = void (*)(const char* source, char* target, Axis rows, Axis columns, size_t run);

// Any run of kPiece to 2·kPiece bytes is two moves that overlap.
template <size_t kPiece, bool kExact>
OPSERVE_INLINE void move_short(const char* from, char* to, size_t run) {
  std::memcpy(to, from, kPiece);
  if constexpr (!kExact) std::memcpy(to + run - kPiece, from + run - kPiece, kPiece);
}

OPSERVE_INLINE void move_long(const char* from, char* to, size_t run) {
  for (size_t at = 0; at + kCacheLine < run; at += kCacheLine) {
    prefetch_span<kCacheLine>(from + at, stream_ahead());
    prefetch_span<kCacheLine, true>(to + at, stream_ahead());
    std::memcpy(to + at, from + at, kCacheLine);
  }
  std::memcpy(to + run - kCacheLine, from + run - kCacheLine, kCacheLine);
}

template <auto kMove>
void copy_runs(const char* source, char* target, Axis rows, Axis columns, size_t run) {
  // The longer axis goes inside, where the loop costs least; a few interleaved streams do the cache no harm.
  if (run < 64 && columns.count < std::min<size_t>(rows.count, 16)) std::swap(rows, columns);
  for (size_t row = 0; row < rows.count; ++row) {
    const char* from = source + ptrdiff_t(row) * rows.source;
    char* to = target + ptrdiff_t(row) * rows.target;
    for (ptrdiff_t i = 0; i < ptrdiff_t(columns.count); ++i)
      kMove(from + i * columns.source, to + i * columns.target, run);
  }
}

template <class T>
void fill_rows(const char* source, char* target, Axis rows, Axis columns, size_t) {
  for (ptrdiff_t row = 0; row < ptrdiff_t(rows.count); ++row) {
    const T value = load<T>(source + row * rows.source);
    for (size_t i = 0; i < columns.count; ++i) store(target + row * rows.target + i * sizeof(T), value);
  }
}

template <class T, int K, bool kSplit, size_t N = kLanesOf<T>>
void weave_rows(const char* source, char* target, Axis rows, Axis columns, size_t run) {
  if (rows.count < N) {
    if constexpr (N * sizeof(T) > 16) return weave_rows<T, K, kSplit, N / 2>(source, target, rows, columns, run);
    return copy_runs<move_short<sizeof(T), true>>(source, target, rows, columns, run);
  }
  constexpr size_t kSourceStep = sizeof(T) * (kSplit ? K : 1), kTargetStep = sizeof(T) * (kSplit ? 1 : K);
  const ptrdiff_t stream = kSplit ? columns.target : columns.source;
  const auto weave_at = [&](size_t row) {
    const char* from = source + row * kSourceStep;
    char* to = target + row * kTargetStep;
    for (int k = 0; k < K; ++k) {
      prefetch_span<1>(from, stream_ahead() + k * (kSplit ? N * sizeof(T) : stream));
      prefetch_span<1, true>(to, stream_ahead() + k * (kSplit ? stream : N * sizeof(T)));
    }
    weave<T, K, N, kSplit>(from, to, stream);
  };
  const size_t last = rows.count - N;
  for (size_t row = 0; row < last; row += N) weave_at(row);
  weave_at(last);
}

template <class T>
void transpose_rows(const char* source, char* target, Axis rows, Axis columns, size_t) {
  transpose<T>(source, columns.source, target, rows.target, columns.count, rows.count);
}

CopyRows choose_loop(Axis rows, Axis columns, size_t run) {
  if (run == 1 || run == 2 || run == 4 || run == 8) {
    return with_size(run, [&](auto element) {
      using T = decltype(element);
      const ptrdiff_t one = sizeof(T), all = one * columns.count;
      const bool join = columns.target == one && rows.target == all && rows.source == one;
      const bool split = columns.source == one && rows.source == all && rows.target == one;
      if ((join || split) && columns.count >= 2 && columns.count <= 4) {
        return with_constant<2, 3, 4>(columns.count, [&](auto streams) -> CopyRows {
          return join ? weave_rows<T, streams(), false> : weave_rows<T, streams(), true>;
        });
      }
      if (columns.target == one && rows.source == one && columns.source != 0) return CopyRows(transpose_rows<T>);
      return columns.source == 0 && columns.target == one ? CopyRows(fill_rows<T>)
                                                          : copy_runs<move_short<sizeof(T), true>>;
    });
  }
  if (run > 64) return copy_runs<move_long>;
  if (run > 32) return copy_runs<move_short<32, false>>;
  if (run > 16) return copy_runs<move_short<16, false>>;
  if (run == 16) return copy_runs<move_short<16, true>>;
  if (run > 8) return copy_runs<move_short<8, false>>;
  return run > 4 ? copy_runs<move_short<4, false>> : copy_runs<move_short<2, false>>;
}

class StridedCopy final : public Launch {
 public:
  explicit StridedCopy(const Arguments& arguments) : run_(arguments.size("run")) {
    const auto &counts = arguments.integers("counts"), &sources = arguments.integers("source_strides"),
               &targets = arguments.integers("target_strides");
    if (counts.size() < 2 || counts.size() > kMostAxes) throw std::invalid_argument("expected 2 to 16 axes");
    for (size_t i = 0; i < counts.size(); ++i) outer_.push_back({size_t(counts[i]), sources[i], targets[i]});
    columns_ = outer_.back(), outer_.pop_back();
    rows_ = outer_.back(), outer_.pop_back();
    // A few interleaved streams are taken apart in one pass.
    const ptrdiff_t one = run_;
    if (rows_.count <= 4 && rows_.source == one && columns_.source == ptrdiff_t(rows_.count) * one &&
        columns_.target == one && columns_.count > 4)
      std::swap(rows_, columns_);
    total_rows_ = rows_.count;
    for (const Axis& axis : outer_) total_rows_ *= axis.count;
    copy_rows_ = choose_loop(rows_, columns_, run_);
  }

  void run(void* const* buffers, Workers& workers) const override {
    // Neighbouring rows of a transposition share cache lines.
    const size_t together = rows_.source == ptrdiff_t(run_) ? divide_up(kCacheLine, run_) : 1;
    workers.for_ranges(total_rows_, round_up(divide_up(workers.task_bytes(), columns_.count * run_), together),
                       [&](size_t begin, size_t end) {
                         copy(static_cast<const char*>(buffers[0]), static_cast<char*>(buffers[1]), begin, end);
                       });
  }

 private:
  static constexpr size_t kMostAxes = 16;

  // Copies the rows [begin, end), counted through all outer axes.
  void copy(const char* source, char* target, size_t begin, size_t end) const {
    size_t index[kMostAxes], row = begin % rows_.count;
    ptrdiff_t from = 0, to = 0;
    for (size_t axis = outer_.size(), rest = begin / rows_.count; axis--; rest /= outer_[axis].count) {
      index[axis] = rest % outer_[axis].count;
      from += ptrdiff_t(index[axis]) * outer_[axis].source;
      to += ptrdiff_t(index[axis]) * outer_[axis].target;
    }
    for (size_t left = end - begin;; row = 0) {
      const Axis rows = {std::min(left, rows_.count - row), rows_.source, rows_.target};
      copy_rows_(source + from + ptrdiff_t(row) * rows.source, target + to + ptrdiff_t(row) * rows.target, rows,
                 columns_, run_);
      if (!(left -= rows.count)) return;
      for (size_t axis = outer_.size(); axis--;) {
        const auto [count, source_stride, target_stride] = outer_[axis];
        from += source_stride, to += target_stride;
        if (++index[axis] < count) break;
        index[axis] = 0;
        from -= ptrdiff_t(count) * source_stride, to -= ptrdiff_t(count) * target_stride;
      }
    }
  }

  size_t run_, total_rows_;
  std::vector<Axis> outer_;
  Axis rows_, columns_;
  CopyRows copy_rows_;
};

const Kernel kStridedCopy("strided_copy", make_launch<StridedCopy>);

}  // namespace
}  // namespace opserve
