// Correlates an image with one or two matrices of the same size. A pyramid keeps only some rows and columns.
// Buffers: source, and a target per matrix.
#include <optional>

#include "kernels/common/picker.hpp"
#include "kernels/filters/correlator.hpp"

namespace opserve {
namespace {

class Correlate final : public Launch {
 public:
  explicit Correlate(const Arguments& arguments)
      : source_(arguments, "source"), target_(arguments, "target"), outside_(arguments.integer("outside")) {
    for (size_t i = 0; i < arguments.size("filters"); ++i)
      filters_.emplace_back(arguments, "filter" + std::to_string(i), source_);
    if (!arguments.has("kept_rows")) return;
    kept_rows_ = arguments.integers("kept_rows");
    picker_ = Picker::of_pixels(arguments.integers("kept_columns"), source_.step, source_.channels);
  }

  void run(void* const* buffers, Workers& workers) const override {
    const Correlator& first = filters_[0];
    for_bands(workers, target_.height, source_.length(), 4 * first.height(),
              [&](Scratch& scratch, size_t begin, size_t end) {
                BorderedRows<int16_t> rows(source_, buffers[0], first.height(), first.reach(), outside_, scratch);
                int16_t* const spare = first.start(scratch);
                uint8_t* const whole = scratch.take<uint8_t>(picker_ ? source_.length() : 0);
                for (size_t y = begin; y < end; ++y) {
                  if (picker_) {
                    first.apply(rows, kept_rows_[y], spare, whole);
                    picker_->copy(whole, 0, target_.row(buffers[1], y));
                  } else {
                    for (size_t i = 0; i < filters_.size(); ++i)
                      filters_[i].apply(rows, y, spare, target_.row(buffers[1 + i], y));
                  }
                }
              });
  }

 private:
  Plane source_, target_;
  int outside_;
  std::vector<Correlator> filters_;
  std::vector<int64_t> kept_rows_;
  std::optional<Picker> picker_;
};

const Kernel kCorrelate("correlate", make_launch<Correlate>);

}  // namespace
}  // namespace opserve
