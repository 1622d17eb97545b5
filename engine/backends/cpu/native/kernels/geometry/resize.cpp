// Resizes planes that follow each other.
// Buffers: source, target.
#include "kernels/geometry/resizer.hpp"

namespace opserve {
namespace {

class Resize final : public Launch {
 public:
  explicit Resize(const Arguments& arguments)
      : source_(arguments, "source"),
        target_(arguments, "target"),
        planes_(arguments.size("planes")),
        resizer_(Resizer::make(arguments, "source")) {}

  void run(void* const* buffers, Workers& workers) const override {
    const size_t bytes = target_.stride + source_.stride * source_.height / target_.height;
    for_bands(workers, planes_ * target_.height, bytes, 16, [&](Scratch& scratch, size_t begin, size_t end) {
      auto cache = resizer_->start(scratch);
      for (size_t row = begin; row < end; ++row) {
        char* image = static_cast<char*>(buffers[0]) + row / target_.height * source_.height * source_.stride;
        resizer_->stored(image, row % target_.height, cache, target_.row(buffers[1], row));
      }
    });
  }

 private:
  Plane source_, target_;
  size_t planes_;
  std::unique_ptr<Resizer> resizer_;
};

const Kernel kResize("resize", make_launch<Resize>);

}  // namespace
}  // namespace opserve
