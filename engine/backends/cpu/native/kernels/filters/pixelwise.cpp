// Thresholds, and the length and direction of gradients. Rows are not padded.
// Buffers: one or two sources, target.
#include <cmath>
#include <tuple>

#include "kernels/common/angles.hpp"

namespace opserve {
namespace {

// Calls body(target, sources...) for each kCount elements.
template <size_t kCount, class Out, class In, size_t kSources, class Body>
void for_pixels(void* const* buffers, Workers& workers, size_t size, const Body& body) {
  workers.for_ranges(size, kTaskBytes / 2, [&](size_t begin, size_t end) {
    const auto sources =
        array_of<kSources>([&](size_t i) { return far<kCount>(static_cast<const In*>(buffers[i]) + begin); });
    const auto target = far<kCount>(static_cast<Out*>(buffers[kSources]) + begin);
    std::apply([&](auto... streams) { along_row<kCount>(end - begin, body, target, streams...); }, sources);
  });
}

class Threshold final : public Launch {
 public:
  explicit Threshold(const Arguments& arguments)
      : size_(arguments.size("size")), bytes_(converted<uint8_t>(arguments.integers("low_high_inside_outside"))) {}

  void run(void* const* buffers, Workers& workers) const override {
    const Bytes low = splat(bytes_[0]), span = splat(bytes_[1]) - low, inside = splat(bytes_[2]),
                outside = splat(bytes_[3]);
    for_pixels<kCacheLine, uint8_t, uint8_t, 1>(
        buffers, workers, size_, [=](uint8_t* to, const uint8_t* from) OPSERVE_LAMBDA {
          for (size_t at = 0; at < kCacheLine; at += kVectorBytes)
            store(to + at, load<Bytes>(from + at) - low <= span ? inside : outside);
        });
  }

 private:
  size_t size_;
  std::vector<uint8_t> bytes_;
};

template <class T, bool kEuclidean>
class Magnitude final : public Launch {
 public:
  explicit Magnitude(const Arguments& arguments) : size_(arguments.size("size")) {}

  void run(void* const* buffers, Workers& workers) const override {
    constexpr size_t kCount = kCacheLine / sizeof(T);
    for_pixels<kCount, T, T, 2>(buffers, workers, size_, [](T* to, const T* x, const T* y) OPSERVE_LAMBDA {
      for (size_t at = 0; at < kCount; at += kLanesOf<T>)
        kEuclidean ? euclidean(to + at, x + at, y + at) : added(to + at, x + at, y + at);
    });
  }

 private:
  static OPSERVE_INLINE void added(T* to, const T* x, const T* y) {
    using Sizes = Vec<std::make_unsigned_t<T>>;
    const Sizes most = Sizes{} + std::numeric_limits<T>::max();
    const auto size = [&](const T* from)
                          OPSERVE_LAMBDA { return lesser(lesser(load<Sizes>(from), -load<Sizes>(from)), most); };
    store(to, lesser(size(x) + size(y), most));
  }

  static OPSERVE_INLINE void euclidean(int16_t* to, const int16_t* x, const int16_t* y) {
    const auto half = [&](size_t at) OPSERVE_LAMBDA {
      const F32 a = to_f32(load_widened(x + at)), b = to_f32(load_widened(y + at));
      return round_down(square_root(a * a + b * b) + 0.5f);
    };
    store(to, narrow(half(0), half(kLanes)));
  }

  static OPSERVE_INLINE void euclidean(int32_t* to, const int32_t* x, const int32_t* y) {
    const I32 xs = load<I32>(x), ys = load<I32>(y);
    I32 lengths;
    for (size_t i = 0; i < kLanes; ++i) {
      const double a = xs[i], b = ys[i], length = std::sqrt(a * a + b * b) + 0.5;
      lengths[i] = length < INT32_MAX ? length : INT32_MAX;
    }
    store(to, lengths);
  }

  size_t size_;
};

template <class T, bool kFolded>
class Phase final : public Launch {
 public:
  explicit Phase(const Arguments& arguments) : size_(arguments.size("size")) {}

  void run(void* const* buffers, Workers& workers) const override {
    for_pixels<kQuad, uint8_t, T, 2>(buffers, workers, size_, [](uint8_t* to, const T* x, const T* y) OPSERVE_LAMBDA {
      const auto xs = load_integers(x, 0), ys = load_integers(y, 0);
      const auto steps = quad([&](int i) OPSERVE_LAMBDA {
        return to_nearest_integer(turns<kRoughArctangent, kFolded>(to_f32(xs[i]), to_f32(ys[i])) *
                                  (kFolded ? 360.0f : 256.0f));
      });
      const Bytes bytes = narrow(narrow(steps[0], steps[1]) & 0xFF, narrow(steps[2], steps[3]) & 0xFF);
      store(to, kFolded ? (bytes == 180 ? Bytes{} : bytes) : bytes);
    });
  }

 private:
  size_t size_;
};

template <template <class, bool> class Kind>
LaunchPointer of_gradients(const Arguments& arguments) {
  return with_type<int16_t, int32_t>(arguments.text("dtype"), [&](auto stored) {
    using T = decltype(stored);
    return arguments.integer("variant") ? make_launch<Kind<T, true>>(arguments)
                                        : make_launch<Kind<T, false>>(arguments);
  });
}

const Kernel kThreshold("threshold", make_launch<Threshold>);
const Kernel kMagnitude("magnitude", of_gradients<Magnitude>);
const Kernel kPhase("phase", of_gradients<Phase>);

}  // namespace
}  // namespace opserve
