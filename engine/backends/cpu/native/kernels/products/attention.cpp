// Attention in tiles. A task takes a block of queries through the keys, a block at a time. It keeps each query's
// greatest score so far, and scales its sums down whenever that grows, as Milakov and Gimelshein's softmax does.
// Buffers: query, key, value, target, room for the packed keys and values, and the mask if there is one.
#include "kernels/common/along.hpp"
#include "kernels/common/functions.hpp"
#include "kernels/products/panels.hpp"
#include "kernels/products/tiles.hpp"

namespace opserve {
namespace {

using M = FloatMultiplier;

constexpr ptrdiff_t kOne = sizeof(float), kNr = kNrOf<M>;
constexpr ptrdiff_t kQueries = 60, kKeys = 256;                // Of one block. Its scores stay in the second cache.
constexpr ptrdiff_t kScoresPitch = kKeys + kCacheLine / kOne;  // Or all rows would share a few sets of the cache.

class Attention final : public Launch {
 public:
  explicit Attention(const Arguments& arguments)
      : query_(Strides::of(arguments, "query")),
        key_(Strides::of(arguments, "key")),
        value_(Strides::of(arguments, "value")),
        target_(Strides::of(arguments, "target")),
        mask_(Strides::of(arguments, "mask")),
        items_(arguments.integer("items")),
        heads_(arguments.integer("heads")),
        key_heads_(arguments.integer("key_heads")),
        keys_(arguments.integer("keys")),
        depth_(arguments.integer("depth")),
        value_depth_(arguments.integer("value_depth")),
        reach_(arguments.integer("reach")),
        queries_(arguments.integer("queries"), kQueries, kMrOf<M>),
        scale_(arguments.real("scale")),
        has_mask_(arguments.integer("has_mask")),
        is_safe_(arguments.integer("is_safe")),
        cores_(arguments),
        sums_pitch_(round_up(value_depth_, kLanes)),
        values_at_(round_up(keys_, kLanes) * depth_),
        head_floats_(values_at_ + keys_ * sums_pitch_) {}

  size_t result_bytes() const override { return items_ * key_heads_ * head_floats_ * kOne + kReadAheadBytes; }

  void run(void* const* buffers, Workers& workers) const override {
    workers.for_ranges(items_ * key_heads_, workers.task_bytes() / (head_floats_ * kOne), [&](size_t head, size_t end) {
      for (; head < end; ++head) pack(buffers, head);
    });
    const size_t scratch_bytes = kQueries * (kScoresPitch + sums_pitch_) * kOne;
    workers.for_each_with_scratch(items_ * heads_ * queries_.parts, scratch_bytes, [&](size_t task, char* scratch) {
      const Span queries = queries_.take(task);
      attend(buffers, task / heads_, task % heads_, queries, reinterpret_cast<float*>(scratch));
    });
  }

 private:
  // `head` counts those of all items. The keys take the scale along.
  void pack(void* const* buffers, ptrdiff_t head) const {
    float* const packed = static_cast<float*>(buffers[4]) + head * head_floats_;
    const char* keys = static_cast<const char*>(buffers[1]) + key_.at(head / key_heads_, head % key_heads_, 0, 0);
    const char* values = static_cast<const char*>(buffers[2]) + value_.at(head / key_heads_, head % key_heads_, 0, 0);
    pack_panels(keys, {key_.channel, key_.column}, depth_, keys_, packed);
    map_floats(
        packed, values_at_, [scale = scale_](F32 x) { return x * scale; }, packed);
    pack_panels(values, {value_.column, value_.channel}, keys_, value_depth_, packed + values_at_);
  }

  static void pack_panels(const char* from, MatrixStrides strides, ptrdiff_t depth, ptrdiff_t columns, float* to) {
    for (ptrdiff_t first = 0; first < columns; first += kNr, to += kNr * depth) {
      const ptrdiff_t count = std::min(kNr, columns - first), width = round_up(count, kLanes);
      if (width > count) std::fill_n(to, width * depth, 0);
      copy_matrix<uint32_t>(from + first * strides.column, strides, reinterpret_cast<char*>(to), {width * kOne, kOne},
                            depth, count);
    }
  }

  // What one query has seen so far.
  struct Running {
    float greatest = -kInfinity, total = 0;
  };

  void attend(void* const* buffers, ptrdiff_t item, ptrdiff_t head, Span queries, float* scratch) const {
    const char* rows[kQueries];
    char *scores[kQueries], *sums[kQueries];
    for (ptrdiff_t i = 0; i < queries.count; ++i) {
      rows[i] = static_cast<const char*>(buffers[0]) + query_.at(item, head, queries.first + i, 0);
      scores[i] = reinterpret_cast<char*>(scratch + i * kScoresPitch);
      sums[i] = reinterpret_cast<char*>(scratch + kQueries * kScoresPitch + i * sums_pitch_);
    }
    const auto floats = [](char* bytes) { return reinterpret_cast<float*>(bytes); };
    std::fill_n(floats(sums[0]), queries.count * sums_pitch_, 0);
    const float* packed =
        static_cast<const float*>(buffers[4]) + (item * key_heads_ + head / (heads_ / key_heads_)) * head_floats_;
    const bool in_order = cores_.is_on_in_order_core();
    const float zeros[kNr] = {};
    Running running[kQueries];

    const ptrdiff_t seen = std::min(keys_, queries.first + queries.count - 1 + reach_);
    for (ptrdiff_t first = 0; first < seen; first += kKeys) {
      const ptrdiff_t count = std::min(kKeys, keys_ - first);
      for (ptrdiff_t done = 0; done < count; done += kNr) {
        const auto* panel = reinterpret_cast<const char*>(packed + (first + done) * depth_);
        const Places to{scores, done * kOne};
        multiply_in_passes<M>({queries.count, rows, nullptr, nullptr, panel, zeros, to, to, in_order},
                              {0, depth_ * kOne}, divide_up(std::min(kNr, count - done), kLanes));
      }
      for (ptrdiff_t i = 0; i < queries.count; ++i) {
        float* own = floats(scores[i]);
        if (has_mask_)
          add_mask(static_cast<const char*>(buffers[5]) + mask_.at(item, head, queries.first + i, first), own, count);
        // Keys that it does not see, and the lanes past the last one, get no share.
        const ptrdiff_t visible = std::clamp<ptrdiff_t>(queries.first + i + reach_ - first, 0, count);
        std::fill(own + visible, own + round_up(count, kLanes), -kInfinity);
      }
      for (ptrdiff_t i = 0; i < queries.count; ++i)
        raise_greatest(floats(scores[i]), round_up(count, kLanes), running[i], floats(sums[i]));
      for (ptrdiff_t i = 0; i < queries.count; ++i) make_shares(floats(scores[i]), round_up(count, kLanes), running[i]);
      for (ptrdiff_t done = 0; done < value_depth_; done += kNr) {
        const ptrdiff_t width = std::min(kNr, sums_pitch_ - done);
        const auto* panel = reinterpret_cast<const char*>(packed + values_at_ + done * keys_ + first * width);
        const Places to{sums, done * kOne};
        multiply_in_passes<M>({queries.count, scores, nullptr, nullptr, panel, nullptr, to, to, in_order},
                              {0, count * kOne}, width / kLanes);
      }
    }

    for (ptrdiff_t i = 0; i < queries.count; ++i) {
      float* out = floats(static_cast<char*>(buffers[3]) + target_.at(item, head, queries.first + i, 0));
      if (is_safe_ && !(running[i].total > 0)) {
        std::fill_n(out, value_depth_, 0);
      } else {
        map_floats(
            out, value_depth_, [share = 1 / running[i].total](F32 x) { return x * share; }, floats(sums[i]));
      }
    }
  }

  void add_mask(const char* mask, float* scores, ptrdiff_t count) const {
    if (mask_.channel == kOne) {
      return map_floats(
          scores, count, [](F32 a, F32 b) { return a + b; }, scores, reinterpret_cast<const float*>(mask));
    }
    for (ptrdiff_t i = 0; i < count; ++i) scores[i] += load<float>(mask + i * mask_.channel);
  }

  static OPSERVE_INLINE F32 exp(F32 x) { return Functions<kFusedMultiplyAdd>::exp(x); }

  // A NaN that the maximum passes over still spoils the total.
  OPSERVE_INLINE void raise_greatest(const float* scores, ptrdiff_t count, Running& running, float* sums) const {
    const float greatest = fold_row(
        scores, count, -kInfinity, [](F32 x) { return x; }, [](F32 a, F32 b) { return max_number(a, b); });
    if (!(greatest > running.greatest)) return;
    if (running.total != 0) {
      const F32 factor = exp(splat(running.greatest - greatest));
      running.total *= factor[0];
      map_floats(
          sums, sums_pitch_, [factor](F32 x) { return x * factor; }, sums);
    }
    running.greatest = greatest;
  }

  static OPSERVE_INLINE void make_shares(float* scores, ptrdiff_t count, Running& running) {
    const F32 greatest = splat(running.greatest > -kInfinity ? running.greatest : 0);
    F32 total{};
#pragma GCC unroll 4
    for (ptrdiff_t at = 0; at < count; at += kLanes) {
      const F32 shares = exp(load<F32>(scores + at) - greatest);
      store(scores + at, shares);
      total += shares;
    }
    running.total += sum_lanes<float>(total);
  }

  Strides query_, key_, value_, target_, mask_;
  ptrdiff_t items_, heads_, key_heads_, keys_, depth_, value_depth_, reach_;
  Cut queries_;
  float scale_;
  bool has_mask_, is_safe_;
  CoreTypes cores_;
  ptrdiff_t sums_pitch_, values_at_, head_floats_;  // In floats. A head's packed values follow its keys.
};

const Kernel kernel("attend", make_launch<Attention>);

}  // namespace
}  // namespace opserve
