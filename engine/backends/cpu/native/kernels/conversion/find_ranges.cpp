// The least and the greatest finite real value of each batch item; [0, 0] for an item that has none.
// Buffers: input, ranges.
#include "kernels/common/real_values.hpp"
#include "kernels/common/reduce.hpp"

namespace opserve {
namespace {

struct Extremes {
  float min = kInfinity, max = -kInfinity;

  void merge(const Extremes& other) {
    min = std::min(min, other.min);
    max = std::max(max, other.max);
  }
};

Extremes extremes_of(const float* values, size_t count) {
  auto lows = quad([](int) { return splat(kInfinity); }), highs = quad([](int) { return splat(-kInfinity); });
  const auto take = [&](int i, F32 x) {
    const F32 finite = multiply_add(x, F32{}, x);  // Turns infinities into NaN, and NaN is passed over.
    lows[i] = min_number(finite, lows[i]);
    highs[i] = max_number(finite, highs[i]);
  };
  size_t at = 0;
  for (; at + kQuad <= count; at += kQuad) {
    prefetch_span<kQuad * sizeof(float)>(values + at, stream_ahead());
    for (int i = 0; i < 4; ++i) take(i, load<F32>(values + at + i * kLanes));
  }
  for (; at < count; at += kLanes)
    take(0, load_first<float>(values + at, std::min(kLanes, count - at), splat(kInfinity)));

  const F32 low = min_number(min_number(lows[0], lows[1]), min_number(lows[2], lows[3]));
  const F32 high = max_number(max_number(highs[0], highs[1]), max_number(highs[2], highs[3]));
  Extremes found;
  for (size_t lane = 0; lane < kLanes; ++lane) found.merge({low[lane], high[lane]});
  return found;
}

class FindRanges final : public Launch {
 public:
  explicit FindRanges(const Arguments& arguments)
      : items_(arguments.size("items")), item_size_(arguments.size("item_size")), reader_(make_reader(arguments)) {}

  void run(void* const* buffers, Workers& workers) const override {
    for_each_group(workers, items_, item_size_ * sizeof(float), [&](size_t item, Workers& helpers) {
      Extremes found = reduce_ranges(helpers, item_size_, kTaskBytes / sizeof(float), [&](size_t begin, size_t end) {
        return measure(buffers[0], item * item_size_ + begin, end - begin);
      });
      if (found.min > found.max) found = {0, 0};
      // Adding 0 turns −0 into 0. Which of the two a minimum returns differs between CPUs.
      store(static_cast<float*>(buffers[1]) + 2 * item, Extremes{found.min + 0.0f, found.max + 0.0f});
    });
  }

 private:
  Extremes measure(const void* tensor, size_t at, size_t count) const {
    if (!reader_) return extremes_of(static_cast<const float*>(tensor) + at, count);
    Extremes found;
    reader_->for_each_tile(tensor, nullptr, at, count,
                           [&](const float* real, size_t, size_t length) { found.merge(extremes_of(real, length)); });
    return found;
  }

  size_t items_, item_size_;
  std::unique_ptr<Reader> reader_;
};

const Kernel kFindRanges("find_ranges", make_launch<FindRanges>);

}  // namespace
}  // namespace opserve
