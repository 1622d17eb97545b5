// Takes one channel out of interleaved bytes, or interleaves several.
// Buffers: source and target; or the target and then each source.
#include "kernels/color/channels.hpp"

namespace opserve {
namespace {

template <size_t K, size_t kChannel>
class Extract final : public Launch {
 public:
  explicit Extract(const Arguments& arguments) : source_(arguments, "source") {}

  void run(void* const* buffers, Workers& workers) const override {
    const auto extract = [](const uint8_t* from, uint8_t* to)
                             OPSERVE_LAMBDA { store(to, load_pixels<K>(from)[kChannel]); };
    workers.for_ranges(source_.height, 2 * kTaskBytes / source_.stride, [&](size_t begin, size_t end) {
      for (size_t y = begin; y < end; ++y) {
        along_row(source_.width, extract, far<K * kVectorBytes>(source_.row<const uint8_t>(buffers[0], y) - kChannel),
                  far(static_cast<uint8_t*>(buffers[1]) + y * source_.width));
      }
    });
  }

 private:
  Plane source_;
};

template <size_t K>
class Combine final : public Launch {
 public:
  explicit Combine(const Arguments& arguments) : size_(arguments.size("size")) {}

  void run(void* const* buffers, Workers& workers) const override {
    workers.for_ranges(size_, kTaskBytes / 2, [&](size_t begin, size_t end) {
      const auto channels = array_of<K>([&](size_t c) { return static_cast<const uint8_t*>(buffers[1 + c]) + begin; });
      merge_row<K>(channels, static_cast<uint8_t*>(buffers[0]) + K * begin, end - begin);
    });
  }

 private:
  size_t size_;
};

const Kernel kExtract("extract_channel", [](const Arguments& arguments) {
  return with_constant<2, 3, 4>(Plane(arguments, "source").step, [&](auto channels) {
    return with_constant<0, 1, 2, 3>(arguments.integer("channel"), [&](auto channel) {
      constexpr size_t kChannels = decltype(channels)::value;
      return make_launch<Extract<kChannels, channel() % kChannels>>(arguments);
    });
  });
});

const Kernel kCombine("combine_channels", [](const Arguments& arguments) {
  return with_constant<2, 3, 4>(arguments.integer("channels"),
                                [&](auto channels) { return make_launch<Combine<channels()>>(arguments); });
});

}  // namespace
}  // namespace opserve
