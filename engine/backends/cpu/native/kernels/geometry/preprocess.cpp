// A frame to a network's input, a row at a time.
// Buffers: source, target.
#include "kernels/geometry/resizer.hpp"
#include "kernels/geometry/standardizer.hpp"

namespace opserve {
namespace {

class Preprocess final : public Launch {
 public:
  explicit Preprocess(const Arguments& arguments)
      : standardizer_(arguments),
        top_(arguments.size("top")),
        left_(arguments.size("left")),
        rows_(arguments.size("rows")),
        columns_(arguments.size("columns")) {
    for (size_t i = 0; i < arguments.size("sources"); ++i) {
      resizers_.push_back(Resizer::make(arguments, "source" + std::to_string(i)));
    }
  }

  void run(void* const* buffers, Workers& workers) const override {
    for_bands(workers, standardizer_.height(), 12 * standardizer_.width(), 8,
              [&](Scratch& scratch, size_t begin, size_t end) {
                std::array<Resizer::Cache, 3> caches;
                for (size_t i = 0; i < resizers_.size(); ++i) caches[i] = resizers_[i]->start(scratch);
                const Standardizer::Room room = standardizer_.take_room(scratch);
                for (size_t y = begin; y < end; ++y) {
                  const bool pictured = y - top_ < rows_;
                  for (size_t i = 0; pictured && i < resizers_.size(); ++i) {
                    resizers_[i]->real(buffers[0], y - top_, caches[i], room.resized[i]);
                  }
                  standardizer_.write_row(room, y, left_, pictured ? columns_ : 0, static_cast<uint8_t*>(buffers[1]));
                }
              });
  }

 private:
  Standardizer standardizer_;
  size_t top_, left_, rows_, columns_;
  std::vector<std::unique_ptr<Resizer>> resizers_;
};

const Kernel kPreprocess("preprocess", make_launch<Preprocess>);

}  // namespace
}  // namespace opserve
