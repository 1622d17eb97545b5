// Copies the runs of bytes that indices name, or fills a run whose index lies outside.
// Buffers: source, indices, target.
#include "kernels/common/kernel.hpp"

namespace opserve {
namespace {

// A run of kRun bytes is one move. With 0 it may have any length.
template <size_t kRun>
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
      const size_t run = kRun ? kRun : run_, count = count_;
      const int64_t length = length_;
      char* to = static_cast<char*>(buffers[2]) + begin * run;
      for (size_t item = begin / count, i = begin % count; begin < end; ++begin, to += run) {
        const int64_t index = load<int32_t>(indices + 4 * i), place = index < 0 ? index + length : index;
        if (place >= 0 && place < length) {
          std::memcpy(to, source + (item * length + place) * run, run);
        } else {
          std::memset(to, filler_, run);
        }
        if (++i == count) i = 0, ++item;
      }
    });
  }

 private:
  size_t outer_, count_, run_;
  int64_t length_;
  int filler_;
};

const Kernel kGather("gather", [](const Arguments& arguments) {
  const size_t run = arguments.size("run");
  return with_constant<0, 1, 2, 4, 8>(8 % run ? 0 : run,
                                      [&](auto bytes) { return make_launch<Gather<bytes()>>(arguments); });
});

}  // namespace
}  // namespace opserve
