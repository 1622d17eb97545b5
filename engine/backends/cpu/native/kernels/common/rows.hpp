// Images as rows: where they lie, loops along one, and bands of them for the threads.
#pragma once

#include "kernels/common/kernel.hpp"
#include "simd/pixels.hpp"

namespace opserve {

// As in engine/numerics/images.py. `offset`, `step` and `stride` count bytes.
struct Plane {
  size_t offset, height, width, channels, step, stride;

  Plane(const Arguments& arguments, const std::string& name) : Plane(arguments.integers(name).data()) {}
  explicit Plane(const int64_t* fields)
      : offset(fields[0]),
        height(fields[1]),
        width(fields[2]),
        channels(fields[3]),
        step(fields[4]),
        stride(fields[5]) {}

  // The elements in a row.
  size_t length() const { return width * channels; }

  template <class T = uint8_t>
  T* row(void* image, size_t y) const {
    return reinterpret_cast<T*>(static_cast<char*>(image) + offset + y * stride);
  }
};

template <class T, class Number>
std::vector<T> converted(const std::vector<Number>& numbers) {
  return {numbers.begin(), numbers.end()};
}

// Hands out rows from a thread's memory. With no memory it only counts.
class Scratch {
 public:
  // Loops may run this far past the end of a row.
  static constexpr size_t kSlackBytes = 8 * kVectorBytes;

  explicit Scratch(char* memory = nullptr) : memory_(memory) {}

  // `count` elements with `margin` more on either side, all of whose bytes are `fill`.
  template <class T>
  T* take(size_t count, size_t margin = 0, int fill = 0) {
    const size_t before = round_up(margin * sizeof(T), kCacheLine), start = used_;
    used_ += before + round_up((count + margin) * sizeof(T), kCacheLine) + kSlackBytes;
    if (!memory_) return nullptr;
    std::memset(memory_ + start, fill, used_ - start);
    return reinterpret_cast<T*>(memory_ + start + before);
  }

  size_t used() const { return used_; }

 private:
  char* memory_;
  size_t used_ = 0;
};

// How many rows of `bytes` each make one task: a multiple of `least`.
constexpr size_t band_rows(size_t bytes, size_t least) { return round_up(divide_up(2 * kTaskBytes, bytes), least); }

// Shares out calls of body(scratch, begin, end) over `rows` rows, in such bands, and returns the rows of one.
// It is first called with no rows, to learn how much it takes from the scratch.
template <class Body>
size_t for_bands(Workers& workers, size_t rows, size_t bytes, size_t least, const Body& body) {
  const size_t band = band_rows(bytes, least);
  Scratch counter;
  body(counter, 0, 0);
  workers.for_ranges_with_scratch(rows, band, counter.used(), [&](size_t begin, size_t end, char* memory) {
    Scratch scratch(memory);
    body(scratch, begin, end);
  });
  return band;
}

enum class Fetch { kNear, kFar, kResumed };

// A row of which each turn of a loop reads or writes kCount elements.
template <class T, size_t kCount, Fetch kFetch>
struct Stream {
  using Turn = std::array<std::remove_const_t<T>, kCount>;
  T* at;

  OPSERVE_INLINE T* next() {
    if constexpr (kFetch != Fetch::kNear)
      prefetch_span<sizeof(Turn), !std::is_const_v<T>>(at, kFetch == Fetch::kFar ? stream_ahead() : kAheadBytes);
    return std::exchange(at, at + kCount);
  }
  Stream after(size_t pixels, size_t per_turn) const { return {at + pixels * kCount / per_turn}; }
};

// A row that is in the cache, one that has to be fetched, and one that is fetched between other passes.
template <size_t kCount = kVectorBytes, class T>
Stream<T, kCount, Fetch::kNear> near(T* row) {
  return {row};
}
template <size_t kCount = kVectorBytes, class T>
Stream<T, kCount, Fetch::kFar> far(T* row) {
  return {row};
}
template <size_t kCount = kVectorBytes, class T>
Stream<T, kCount, Fetch::kResumed> resumed(T* row) {
  return {row};
}

// A body is compiled once, here. It is copied, or else each store of bytes might change what it has captured.
template <class Body, class... Streams>
__attribute__((noinline)) void take_turns(size_t turns, const Body& given, Streams... streams) {
  const Body body = given;
  for (; turns; --turns) body(streams.next()...);
}

// Stands in for a row that is shorter than one turn.
template <class T, size_t kCount, Fetch kFetch>
class ShortRow {
 public:
  ShortRow(Stream<T, kCount, kFetch> row, size_t pixels, size_t per_turn)
      : row_(row.at), bytes_(pixels * kCount / per_turn * sizeof(T)) {
    std::memcpy(turn_.data(), static_cast<const void*>(row_), bytes_);
  }
  ~ShortRow() {
    if constexpr (!std::is_const_v<T>) std::memcpy(static_cast<void*>(row_), turn_.data(), bytes_);
  }
  Stream<T, kCount, kFetch> stream() { return {turn_.data()}; }

 private:
  T* row_;
  size_t bytes_;
  typename Stream<T, kCount, kFetch>::Turn turn_{};
};

// Calls body(pointers...) for each kPixels of `pixels`, and touches nothing past them: the last turn repeats some.
template <size_t kPixels = kVectorBytes, class Body, class... Streams>
void along_row(size_t pixels, const Body& body, Streams... streams) {
  if (pixels < kPixels) return take_turns(1, body, ShortRow(streams, pixels, kPixels).stream()...);
  take_turns(pixels / kPixels, body, streams...);
  if (pixels % kPixels) take_turns(1, body, streams.after(pixels - kPixels, kPixels)...);
}

template <class T, class F>
__attribute__((noinline)) void fill_turns(T* out, size_t at, size_t end, const F& given) {
  const F f = given;
  using Result = decltype(f(at));
  for (; at != end; at += sizeof(Result) / sizeof(T), out += sizeof(Result) / sizeof(T)) {
    prefetch_span<sizeof(Result), true>(out, kAheadBytes);
    const Result result = f(at);
    if constexpr (sizeof(Result) <= kVectorBytes) {
      store(out, result);
    } else {
      unrolled<std::tuple_size_v<Result>>([&](auto i) OPSERVE_LAMBDA { store(out + i * kLanesOf<T>, result[i]); });
    }
  }
}

// Where GCC knows a bound on the size, it would copy by a slow loop of its own.
OPSERVE_FOR_GCC(noipa) inline void copy_bytes(void* to, const void* from, size_t bytes) {
  std::memcpy(to, from, bytes);
}

// Writes exactly `count` elements, where f(index) gives a vector of them or an array of vectors. It is for results
// that come from scratch rows, which may be read past their end.
template <class T, class F>
void fill_row(T* out, size_t count, const F& f) {
  constexpr size_t kCount = sizeof(f(0)) / sizeof(T);
  const size_t whole = count / kCount * kCount;
  fill_turns(out, 0, whole, f);
  if (whole == count) return;
  T rest[kCount];
  fill_turns(rest, whole, whole + kCount, f);
  copy_bytes(out + whole, rest, (count - whole) * sizeof(T));
}

// An array of f(0) to f(N − 1), where each index is a std::integral_constant.
template <size_t N, class F>
OPSERVE_INLINE auto array_of(const F& f) {
  std::array<decltype(f(std::integral_constant<size_t, 0>{})), N> results;
  unrolled<N>([&](auto i) OPSERVE_LAMBDA { results[i] = f(i); });
  return results;
}

}  // namespace opserve
