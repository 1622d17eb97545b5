// Replaces each byte by its entry in a table.
// Buffers: source, table, target.
#include "kernels/common/pointwise.hpp"

namespace opserve {
namespace {

class Lookup final : public Launch {
 public:
  explicit Lookup(const Arguments& arguments) : size_(arguments.size("size")) {}

  void run(void* const* buffers, Workers& workers) const override {
    workers.for_ranges(size_, workers.task_bytes() / 2, [&](size_t begin, size_t end) {
      const ByteTable table(static_cast<const uint8_t*>(buffers[1]));
      for_each_quad(
          static_cast<const uint8_t*>(buffers[0]) + begin, static_cast<uint8_t*>(buffers[2]) + begin, end - begin,
          [&](const uint8_t* from, uint8_t* to, size_t) OPSERVE_LAMBDA { store(to, table(load<Bytes>(from))); });
    });
  }

 private:
  size_t size_;
};

const Kernel kLookup("lookup", make_launch<Lookup>);

}  // namespace
}  // namespace opserve
