// Copies the runs of bytes that indices name, or fills a run whose index lies outside.
// Buffers: source, indices, target.
#include "kernels/common/kernel.hpp"

namespace opserve {
namespace {

class Gather final : public Launch {
 public:
  explicit Gather(const Arguments& arguments)
      : outer_(arguments.size("outer")),
        count_(arguments.size("count")),
        run_(arguments.size("run")),
        length_(arguments.integer("length")),
        filler_(arguments.integer("filler")) {}

  void run(void* const* buffers, Workers& workers) const override {
    const auto *source = static_cast<const char*>(buffers[0]), *indices = static_cast<const char*>(buffers[1]);
    workers.for_ranges(outer_ * count_, divide_up(kTaskBytes, run_ + 16), [&](size_t begin, size_t end) {
      char* to = static_cast<char*>(buffers[2]) + begin * run_;
      for (size_t item = begin / count_, i = begin % count_; begin < end; ++begin, to += run_) {
        const int64_t index = load<int32_t>(indices + 4 * i), place = index < 0 ? index + length_ : index;
        if (place >= 0 && place < length_) {
          std::memcpy(to, source + (item * length_ + place) * run_, run_);
        } else {
          std::memset(to, filler_, run_);
        }
        if (++i == count_) i = 0, ++item;
      }
    });
  }

 private:
  size_t outer_, count_, run_;
  int64_t length_;
  int filler_;
};

const Kernel kGather("gather", make_launch<Gather>);

}  // namespace
}  // namespace opserve
