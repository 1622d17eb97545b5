// The greatest values of each row, and the best boxes that do not overlap.
#include "kernels/common/kernel.hpp"
#include "kernels/common/ranked.hpp"

namespace opserve {
namespace {

// Integers in the order of the stored values, which come zero- or sign-extended. NaN is the greatest, and −0 is 0.
template <class T, class Integers>
OPSERVE_INLINE Integers ordinal(Integers bits) {
  if constexpr (std::is_integral_v<T>) {
    return std::is_same_v<T, uint32_t> ? bits ^ INT32_MIN : bits;
  } else {
    const Integers size = bits & (sizeof(T) == 2 ? 0x7FFF : INT32_MAX);
    return size > (sizeof(T) == 2 ? 0x7C00 : 0x7F800000) ? Integers{} + INT32_MAX : bits < 0 ? -size : size;
  }
}

// Buffers: source, values, indices.
template <class T>
class TopK final : public Launch {
 public:
  explicit TopK(const Arguments& arguments)
      : rows_(arguments.size("rows")),
        length_(arguments.size("length")),
        k_(arguments.size("k")),
        capacity_(std::min(length_, 2 * k_ + 8)) {}

  void run(void* const* buffers, Workers& workers) const override {
    const size_t grain = divide_up(kTaskBytes / 16, length_);
    const size_t scratch_bytes = (capacity_ + kLanes) * sizeof(int64_t);
    workers.for_ranges_with_scratch(rows_, grain, scratch_bytes, [&](size_t begin, size_t end, char* scratch) {
      for (size_t row = begin; row < end; ++row) {
        const Bits* in = static_cast<const Bits*>(buffers[0]) + row * length_;
        int64_t* best = reinterpret_cast<int64_t*>(scratch);
        select(in, best);
        for (size_t i = 0; i < k_; ++i) {
          store(static_cast<Bits*>(buffers[1]) + row * k_ + i, load<Bits>(in + index_of(best[i])));
          store(static_cast<int32_t*>(buffers[2]) + row * k_ + i, index_of(best[i]));
        }
      }
    });
  }

 private:
  using Bits = std::conditional_t<std::is_integral_v<T>, T, std::conditional_t<sizeof(T) == 2, int16_t, int32_t>>;

  // Candidates gather until the buffer is full. The k-th of them is then the bar, which most vectors fail at once.
  void select(const Bits* in, int64_t* best) const {
    size_t count = 0, at = 0;
    for (; at < capacity_; ++at) best[count++] = ranked(ordinal<T, int32_t>(load<Bits>(in + at)), at);
    while (at < length_) {
      std::nth_element(best, best + k_ - 1, best + count, std::greater());
      const int32_t bar = best[k_ - 1] >> 31;
      for (count = k_; at < length_ && count < capacity_;) {
        for (; at + kLanes < length_; at += kLanes) {
          if (any(ordinal<T>(__builtin_convertvector(load<Vec<Bits, kLanes>>(in + at), I32)) > bar)) break;
        }
        for (const size_t end = std::min(length_, at + kLanes); at < end; ++at) {
          const int32_t value = ordinal<T, int32_t>(load<Bits>(in + at));
          best[count] = ranked(value, at);
          count += value > bar;
        }
      }
    }
    std::nth_element(best, best + k_ - 1, best + count, std::greater());
    std::sort(best, best + k_, std::greater());
  }

  size_t rows_, length_, k_, capacity_;
};

const Kernel kTopK("top_k", [](const Arguments& arguments) {
  return with_type<uint8_t, int8_t, uint16_t, int16_t, uint32_t, int32_t, Half, float>(
      arguments.text("dtype"), [&](auto element) { return make_launch<TopK<decltype(element)>>(arguments); });
});

// Buffers: boxes, scores, indices, and the classes if there are any.
class Suppress final : public Launch {
 public:
  explicit Suppress(const Arguments& arguments)
      : count_(arguments.size("count")),
        most_(arguments.size("most")),
        items_(arguments.size("items")),
        lists_(arguments.size("lists")),
        has_classes_(arguments.size("has_classes")),
        iou_threshold_(arguments.real("iou_threshold")),
        score_threshold_(arguments.real("score_threshold")) {}

  void run(void* const* buffers, Workers& workers) const override {
    const size_t scratch_bytes = divide_up(most_, kLanes) * sizeof(Boxes) + count_ * sizeof(int64_t);
    workers.for_ranges_with_scratch(items_ * lists_, divide_up(kTaskBytes / 8, count_), scratch_bytes,
                                    [&](size_t list, size_t end, char* scratch) {
                                      for (; list < end; ++list)
                                        suppress(buffers, list, reinterpret_cast<Boxes*>(scratch));
                                    });
  }

 private:
  struct Boxes {
    F32 left, top, right, bottom, area;
    I32 kind;

    void set(size_t lane, const Boxes& to) {
      for (auto side : {&Boxes::left, &Boxes::top, &Boxes::right, &Boxes::bottom, &Boxes::area})
        (this->*side)[lane] = (to.*side)[0];
      kind[lane] = to.kind[0];
    }
  };

  // `kept` has room for all that may be kept, and then for those that wait.
  void suppress(void* const* buffers, size_t list, Boxes* kept) const {
    const float* boxes = static_cast<const float*>(buffers[0]) + list / lists_ * 4 * count_;
    auto* indices = static_cast<int32_t*>(buffers[2]) + list * most_;
    auto* const waiting = reinterpret_cast<int64_t*>(kept + divide_up(most_, kLanes));
    int64_t* end = list_candidates(static_cast<const float*>(buffers[1]) + list * count_, waiting);
    std::make_heap(waiting, end);  // Often only the first few are needed in order.

    size_t found = 0;
    while (found < most_ && end != waiting) {
      std::pop_heap(waiting, end--);
      const int32_t index = index_of(*end);
      const auto [left, top, right, bottom] = load<std::array<float, 4>>(boxes + 4 * size_t(index));
      const int32_t kind = has_classes_ ? load<int32_t>(static_cast<const int32_t*>(buffers[3]) + index) : 0;
      const Boxes box = {splat(left), splat(top), splat(right), splat(bottom), splat((right - left) * (bottom - top)),
                         splat(kind)};
      const auto overlaps = [&](const Boxes& better) { return any(overlap(box, better)); };
      if (std::any_of(kept, kept + divide_up(found, kLanes), overlaps)) continue;
      if (found % kLanes == 0) kept[found / kLanes] = box;  // The spare lanes repeat a kept box, which does no harm.
      kept[found / kLanes].set(found % kLanes, box);
      indices[found++] = index;
    }
    std::fill(indices + found, indices + most_, -1);
  }

  // Returns the end of the list. Most vectors of scores fail the threshold at once.
  int64_t* list_candidates(const float* scores, int64_t* to) const {
    for (size_t at = 0; at < count_; at += kLanes) {
      if (!any(load_some(scores + at, count_ - at) >= score_threshold_)) continue;
      for (size_t i = at; i < std::min(count_, at + kLanes); ++i) {
        const float score = load<float>(scores + i);
        if (score >= score_threshold_) *to++ = ranked(ordinal<float>(bits_as<int32_t>(score)), i);
      }
    }
    return to;
  }

  // A NaN coordinate shows in the area, so the box overlaps nothing.
  OPSERVE_INLINE I32 overlap(const Boxes& a, const Boxes& b) const {
    const F32 width = min_number(a.right, b.right) - max_number(a.left, b.left);
    const F32 height = min_number(a.bottom, b.bottom) - max_number(a.top, b.top);
    const F32 shared = at_least(width, F32{}) * at_least(height, F32{});
    return (shared / (a.area + b.area - shared) > iou_threshold_) & (a.kind == b.kind);
  }

  size_t count_, most_, items_, lists_;
  bool has_classes_;
  float iou_threshold_, score_threshold_;
};

const Kernel kSuppress("suppress", make_launch<Suppress>);

}  // namespace
}  // namespace opserve
