// From coordinates to places, from places to updates, and from flags to coordinates.
#include "kernels/common/pointwise.hpp"

namespace opserve {
namespace {

// Buffers: coordinates, places.
class Locate final : public Launch {
 public:
  explicit Locate(const Arguments& arguments)
      : sizes_(arguments.integers("sizes")),
        strides_(arguments.integers("strides")),
        counts_(arguments.integers("counts")),
        steps_(arguments.integers("steps")),
        size_(arguments.size("size")) {}

  void run(void* const* buffers, Workers& workers) const override {
    workers.for_ranges(size_, kTaskBytes / 8, [&](size_t begin, size_t end) {
      for_each_run(begin, end - begin, counts_.back(), [&](size_t row, size_t first, size_t count) {
        uint32_t start = (first - row * counts_.back()) * steps_.back();
        for (size_t axis = counts_.size() - 1; axis--; row /= counts_[axis])
          start += row % counts_[axis] * steps_[axis];
        locate(static_cast<const int32_t*>(buffers[0]) + first * sizes_.size(), start,
               static_cast<uint32_t*>(buffers[1]) + first, count);
      });
    });
  }

 private:
  static constexpr uint32_t kOutside = 1u << 31;

  void locate(const int32_t* __restrict coordinates, uint32_t start, uint32_t* __restrict places, size_t count) const {
    const size_t width = sizes_.size();
    for (uint32_t i = 0, step = steps_.back(); i < count; ++i) places[i] = start + i * step;
    for (size_t axis = 0; axis < width; ++axis) {
      const uint32_t size = sizes_[axis], stride = strides_[axis];
      for (size_t i = 0; i < count; ++i) {
        const int32_t given = load<int32_t>(coordinates + i * width + axis);
        const uint32_t at = given + (given < 0 ? size : 0);
        places[i] = (at < size) & (places[i] != kOutside) ? places[i] + at * stride : kOutside;
      }
    }
  }

  std::vector<int64_t> sizes_, strides_, counts_, steps_;
  size_t size_;
};

const Kernel kLocate("locate", make_launch<Locate>);

template <class T>
struct Updates {
  // Integers wrap, which only unsigned ones may do.
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

  static T add(T old, T x) { return Wrapping(old) + Wrapping(x); }
  static T subtract(T old, T x) { return Wrapping(old) - Wrapping(x); }
  static T multiply(T old, T x) { return Wrapping(old) * Wrapping(x); }
  static T least(T old, T x) { return (old < x) | (old != old) ? old : x; }
  static T greatest(T old, T x) { return (old > x) | (old != old) ? old : x; }

  template <T kFunction(T, T)>
  static void apply(char* __restrict to, const char* __restrict from, size_t bytes) {
    for (size_t at = 0; at < bytes; at += sizeof(T)) store(to + at, kFunction(load<T>(to + at), load<T>(from + at)));
  }

  static auto loop(const std::string& function) {
    const std::map<std::string, decltype(&apply<add>)> loops = {{"ADD", apply<add>},
                                                                {"SUB", apply<subtract>},
                                                                {"MUL", apply<multiply>},
                                                                {"MIN", apply<least>},
                                                                {"MAX", apply<greatest>}};
    return loops.at(function);
  }
};

// Updates must come in order, so a task takes the same columns of every run.
// Buffers: places, updates, target.
class Scatter final : public Launch {
 public:
  explicit Scatter(const Arguments& arguments) : count_(arguments.size("count")), run_(arguments.size("run")) {
    const std::string& function = arguments.text("function");
    if (function != "UPDATE") {
      apply_ = arguments.text("dtype") == "float32" ? Updates<float>::loop(function) : Updates<int64_t>::loop(function);
    }
  }

  void run(void* const* buffers, Workers& workers) const override {
    workers.for_ranges(run_, round_up(divide_up(kTaskBytes, count_), 1024), [&](size_t begin, size_t end) {
      const auto* places = static_cast<const int32_t*>(buffers[0]);
      const char* updates = static_cast<const char*>(buffers[1]) + begin;
      char* target = static_cast<char*>(buffers[2]) + begin;
      for (size_t i = 0; i < count_; ++i) {
        if (places[i] >= 0) apply_(target + places[i] * run_, updates + i * run_, end - begin);
      }
    });
  }

 private:
  static void replace(char* to, const char* from, size_t bytes) { std::memcpy(to, from, bytes); }

  size_t count_, run_;  // A run counts bytes.
  decltype(&replace) apply_ = replace;
};

const Kernel kScatter("scatter", make_launch<Scatter>);

// Buffers: flags, coordinates.
class ListNonZero final : public Launch {
 public:
  explicit ListNonZero(const Arguments& arguments)
      : shape_(arguments.integers("shape")), size_(arguments.size("size")) {}

  void run(void* const* buffers, Workers&) const override {
    const size_t rank = shape_.size(), width = shape_.back();
    auto* to = static_cast<int32_t*>(buffers[1]);
    int32_t* const end = to + size_ * rank;
    std::vector<int32_t> position(rank);
    for (size_t first = 0; first < size_; first += width) {
      const auto* row = static_cast<const uint8_t*>(buffers[0]) + first;
      for (size_t at = 0; at < width; at += kVectorBytes) {
        if (at + kVectorBytes <= width && !any(load<I32>(row + at))) continue;
        for (size_t x = at; x < std::min(width, at + kVectorBytes); ++x) {
          position.back() = x;
          if (row[x]) to = std::copy(position.begin(), position.end(), to);
        }
      }
      for (size_t axis = rank - 1; axis-- && ++position[axis] == shape_[axis];) position[axis] = 0;
    }
    std::fill(to, end, -1);
  }

 private:
  std::vector<int64_t> shape_;
  size_t size_;
};

const Kernel kListNonZero("list_non_zero", make_launch<ListNonZero>);

}  // namespace
}  // namespace opserve
