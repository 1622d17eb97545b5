// Instance normalization with channels first: each plane is measured, then normalized while it is in the cache.
#include "kernels/normalization/instance_norm.hpp"

namespace opserve {
namespace {

// `next` is how many bytes ahead the input that is wanted after this lies.
template <bool kCentered, class T>
void normalize(const T* in, T* out, size_t count, Normalization by, size_t next) {
  const F32 center = splat(by.center), scale = splat(by.scale), shift = splat(by.shift);
  const auto apply = [&](F32 x) { return multiply_add(kCentered ? x - center : x, scale, shift); };
  if (count < kLanes) return store_first(out, count, apply(load_first<float>(in, count, center)));
  size_t at = 0;
  for (; at + kQuad <= count; at += kQuad) {
    // Reading the next plane while this one is written keeps both directions of the memory bus busy.
    prefetch_span<kQuad * sizeof(T)>(in + at, next);
    prefetch_span<kQuad * sizeof(T), true>(out + at, stream_ahead());
    const auto results = quad([&](int i) { return apply(load_f32(in + at + i * kLanes)); });
    for (int i = 0; i < 4; ++i) store_f32(out + at + i * kLanes, results[i]);
  }
  for (; at < count; at += kLanes) {
    const size_t whole = std::min(at, count - kLanes);
    store_f32(out + whole, apply(load_f32(in + whole)));
  }
}

template <class T>
class ChannelsFirst final : public InstanceNorm {
 public:
  explicit ChannelsFirst(const Arguments& arguments) : InstanceNorm(arguments) {}

  void run(void* const* buffers, Workers& workers) const override {
    const size_t plane_bytes = pixels_ * sizeof(T);
    const size_t next = std::max(plane_bytes <= 2 * kTaskBytes ? stream_ahead(plane_bytes) : 0, stream_ahead());
    for_each_group(workers, items_ * channels_, plane_bytes, [&](size_t plane, Workers& helpers) {
      const T* in = static_cast<const T*>(buffers[0]) + plane * pixels_;
      T* out = static_cast<T*>(buffers[3]) + plane * pixels_;
      Moments moments = measure<float>(in, helpers);
      if (needs_double(moments)) moments = measure<double>(in, helpers);
      const Normalization by = normalization<T>(moments, buffers, plane % channels_);
      helpers.for_ranges(pixels_, kGrain, [&](size_t begin, size_t end) {
        (by.center ? normalize<true, T> : normalize<false, T>)(in + begin, out + begin, end - begin, by, next);
      });
    });
  }

 private:
  static constexpr size_t kGrain = kTaskBytes / sizeof(T);

  template <class Real>
  Moments measure(const T* plane, Workers& workers) const {
    return reduce_ranges(workers, pixels_, kGrain, [&](size_t begin, size_t end) {
      Moments moments;
      accumulate<Real>(moments, plane + begin, end - begin);
      return moments;
    });
  }
};

const Kernel kChannelsFirst("instance_norm_nchw", make_instance_norm<ChannelsFirst>);

}  // namespace
}  // namespace opserve
