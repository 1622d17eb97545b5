// Maxima and sums over windows: first down a window's rows, which are contiguous in any layout, and then along them.
#pragma once

#include "kernels/common/pointwise.hpp"
#include "kernels/common/slide.hpp"

namespace opserve {

struct Greatest {
  template <class V>
  static OPSERVE_INLINE V merge(V a, V b) {
    return ((a > b) | (a != a)) ? a : b;
  }
  static OPSERVE_INLINE F32 merge(F32 a, F32 b) { return maximum(a, b); }
#ifdef OPSERVE_F16
  static OPSERVE_INLINE F16 merge(F16 a, F16 b) { return maximum(a, b); }
#endif
  template <class V>
  static OPSERVE_INLINE V term(V x, float) {
    return x;
  }
  template <class V>
  static OPSERVE_INLINE V finish(V x, float) {
    return x;
  }
  using Next = Greatest;
};

template <bool kSquares>
struct Sum {
  template <class V>
  static OPSERVE_INLINE V merge(V a, V b) {
    return a + b;
  }
  template <class V>
  static OPSERVE_INLINE V term(V x, float) {
    return kSquares ? x * x : x;
  }
  template <class V>
  static OPSERVE_INLINE V finish(V x, float factor) {
    return x * factor;
  }
  using Next = Sum<false>;
};

// out[i] = factor · the merger of in[i + tap·step], by vectors of N. A ragged end repeats some elements.
template <class How, class T, size_t N = kLanesOf<T>>
OPSERVE_INLINE void merge_taps(const T* in, ptrdiff_t step, ptrdiff_t taps, T* out, size_t count, float factor) {
  if constexpr (N > 1) {
    if (count < N) return merge_taps<How, T, (N * sizeof(T) > 16 ? N / 2 : 1)>(in, step, taps, out, count, factor);
  }
  using V = std::conditional_t<N == 1, T, Vec<T, N>>;
  const auto merge_at = [&](size_t at, auto vectors) OPSERVE_LAMBDA {
    V totals[vectors()];
    const T* from = in + at;
    unrolled<vectors()>([&](size_t v) OPSERVE_LAMBDA { totals[v] = How::term(load<V>(from + v * N), factor); });
#pragma GCC unroll 1
    for (ptrdiff_t tap = 1; tap < taps; ++tap) {
      from += step;
      unrolled<vectors()>([&](size_t v) OPSERVE_LAMBDA {
        totals[v] = How::merge(totals[v], How::term(load<V>(from + v * N), factor));
      });
    }
    unrolled<vectors()>([&](size_t v) OPSERVE_LAMBDA { store(out + at + v * N, How::finish(totals[v], factor)); });
  };
  if (N == kLanesOf<T> && count >= 4 * N) {
    for (size_t at = 0; at < count; at += 4 * N)
      merge_at(std::min(at, count - 4 * N), std::integral_constant<size_t, 4>{});
  } else {
    for (size_t at = 0; at < count; at += N) merge_at(std::min(at, count - N), std::integral_constant<size_t, 1>{});
  }
}

// The same for a sum of more taps than a pass has terms.
template <class How, class T>
__attribute__((noinline)) void sum_in_passes(const T* in, ptrdiff_t step, ptrdiff_t taps, T* out, size_t count,
                                             float factor) {
  constexpr size_t kAtOnce = 256;
  for (size_t at = 0; at < count; at += kAtOnce) {
    const size_t part = std::min(kAtOnce, count - at);
    T totals[kAtOnce] = {}, pass[kAtOnce];
    for (ptrdiff_t tap = 0; tap < taps; tap += kPassTerms) {
      merge_taps<How>(in + at + tap * step, step, std::min(kPassTerms, taps - tap), pass, part, factor);
      for (size_t i = 0; i < part; ++i) totals[i] += pass[i];
    }
    std::memcpy(static_cast<void*>(out + at), totals, part * sizeof(T));
  }
}

template <class How, class T>
OPSERVE_INLINE void merge_window(const T* in, ptrdiff_t step, ptrdiff_t taps, T* out, size_t count, float factor) {
  if constexpr (!std::is_same_v<How, Greatest>) {
    if (taps > kPassTerms) return sum_in_passes<How>(in, step, taps, out, count, factor);
  }
  merge_taps<How>(in, step, taps, out, count, factor);
}

// Buffers: source, target.
template <class How, class T>
class Pool final : public Launch {
 public:
  explicit Pool(const Arguments& arguments)
      : rows_(Slide::of(arguments, "rows")),
        columns_(Slide::of(arguments, "columns")),
        items_(arguments.size("items")),
        channels_(arguments.size("channels")),
        mean_(arguments.size("mean")),
        exclude_padding_(arguments.size("exclude_padding")),
        whole_(-columns_.before, columns_.stride, columns_.outputs, columns_.size - columns_.taps + 1) {}

  void run(void* const* buffers, Workers& workers) const override {
    const size_t width = columns_.size * channels_, lines = items_ * rows_.outputs;
    const size_t grain = divide_up(workers.task_bytes(), width * sizeof(T) * std::min(rows_.taps, rows_.size));
    const size_t batch = std::clamp<size_t>(kBatchBytes / (width * sizeof(T)), 1, grain);
    const size_t scratch_bytes = (2 * batch * width + 4 * kLanesOf<T>)*sizeof(T);
    workers.for_ranges_with_scratch(lines, grain, scratch_bytes, [&](size_t begin, size_t end, char* scratch) {
      for (size_t first = begin; first < end; first += batch) {
        pool_lines(static_cast<const T*>(buffers[0]),
                   static_cast<T*>(buffers[1]) + first * columns_.outputs * channels_, first,
                   std::min(batch, end - first), reinterpret_cast<T*>(scratch));
      }
    });
  }

 private:
  using Next = typename How::Next;
  // Short lines go through each pass together. A load that straddles two fresh stores would have to wait for both.
  static constexpr size_t kBatchBytes = 8192;

  float share(const Slide& slide, ptrdiff_t output) const {
    if (!mean_) return 1;
    const ptrdiff_t start = slide.start(output),
                    end = std::min(start + slide.taps, slide.size + (exclude_padding_ ? 0 : slide.after));
    return 1.0f / (end - (exclude_padding_ ? std::max<ptrdiff_t>(start, 0) : start));
  }

  void pool_lines(const T* source, T* out, size_t first, ptrdiff_t lines, T* scratch) const {
    const ptrdiff_t channels = channels_, width = columns_.size * channels, pitch = columns_.outputs * channels;
    const ptrdiff_t taps = columns_.taps, stride = columns_.stride, count = whole_.end - whole_.begin;
    if (taps == 1 && stride == 1) return merge_rows(source, out, first, lines);
    merge_rows(source, scratch, first, lines);

    const auto pool_columns = [&](ptrdiff_t begin, ptrdiff_t end) {
      for (ptrdiff_t x = begin; x < end; ++x) {
        const Inside elements(columns_.start(x), 1, taps, columns_.size);
        const T* from = scratch + (columns_.start(x) + elements.begin) * channels;
        const float factor = share(columns_, x);
        for (ptrdiff_t y = 0; y < lines; ++y) {
          merge_window<Next>(from + y * width, channels, elements.end - elements.begin, out + y * pitch + x * channels,
                             channels, factor);
        }
      }
    };
    if (!count || stride > 2 || (stride == 2 && channels > 1)) return pool_columns(0, columns_.outputs);

    // Windows that lie wholly inside are one flat run, which may as well go on through the ends of the lines.
    const T* const from = scratch + columns_.start(whole_.begin) * channels;
    T *const kept = out + whole_.begin * channels, *const all = scratch + lines * width;
    const ptrdiff_t run = ((count - 1) * stride + 1) * channels;
    const bool in_place = stride == 1 && pitch == width;
    merge_window<Next>(from, channels, taps, in_place ? kept : all, (lines - 1) * width + run,
                       share(columns_, whole_.begin));
    for (ptrdiff_t y = 0; y < lines && !in_place; ++y) {
      if (stride == 2) {
        keep_even(all + y * width, kept + y * pitch, count);
      } else {
        std::memcpy(static_cast<void*>(kept + y * pitch), all + y * width, run * sizeof(T));
      }
    }
    pool_columns(0, whole_.begin);
    pool_columns(whole_.end, columns_.outputs);
  }

  void merge_rows(const T* source, T* line, size_t first, ptrdiff_t lines) const {
    const ptrdiff_t width = columns_.size * channels_;
    const T* map = source + first / rows_.outputs * rows_.size * width;
    for (ptrdiff_t y = first % rows_.outputs; lines--; line += width) {
      const Inside rows(rows_.start(y), 1, rows_.taps, rows_.size);
      merge_window<How>(map + (rows_.start(y) + rows.begin) * width, width, rows.end - rows.begin, line, width,
                        share(rows_, y));
      if (++y == rows_.outputs) y = 0, map += rows_.size * width;
    }
  }

  static void keep_even(const T* in, T* out, size_t count) {
    constexpr size_t N = kLanesOf<T>;
    using Index =
        Vec<std::conditional_t<sizeof(T) == 1, uint8_t, std::conditional_t<sizeof(T) == 2, int16_t, int32_t>>>;
    if (count < N) {
      for (size_t i = 0; i < count; ++i) store(out + i, in[2 * i]);
      return;
    }
    for (size_t next = 0; next < count; next += N) {
      const size_t at = std::min(next, count - N);
      store(out + at, shuffle(load<Vec<T>>(in + 2 * at), load<Vec<T>>(in + 2 * at + N),
                              make_lanes<Index>([](size_t i) { return 2 * i; })));
    }
  }

  Slide rows_, columns_;
  size_t items_, channels_;
  bool mean_, exclude_padding_;
  Inside whole_;
};

}  // namespace opserve
