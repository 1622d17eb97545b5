// Converts a tensor from one storage to another through its real values: quantize, dequantize and requantize.
// Buffers: input, output, and the ranges if either side is spread over its own range.
#include "kernels/common/real_values.hpp"

namespace opserve {
namespace {

class Convert final : public Launch {
 public:
  explicit Convert(const Arguments& arguments)
      : size_(arguments.size("size")),
        has_ranges_(arguments.has("input_item_size") || arguments.has("output_item_size")),
        reader_(make_reader(arguments)),
        writer_(make_writer(arguments)) {}

  void run(void* const* buffers, Workers& workers) const override {
    void *in = buffers[0], *out = buffers[1];
    const auto* ranges = has_ranges_ ? static_cast<const float*>(buffers[2]) : nullptr;
    workers.for_ranges(size_, workers.task_bytes() / sizeof(float), [&](size_t begin, size_t end) {
      if (!writer_) return reader_->read(in, ranges, begin, end - begin, static_cast<float*>(out) + begin);
      if (!reader_) return writer_->write(out, ranges, begin, end - begin, static_cast<const float*>(in) + begin);
      reader_->for_each_tile(in, ranges, begin, end - begin, [&](const float* real, size_t at, size_t count) {
        writer_->write(out, ranges, at, count, real);
      });
    });
  }

 private:
  size_t size_;
  bool has_ranges_;
  std::unique_ptr<Reader> reader_;
  std::unique_ptr<Writer> writer_;
};

const Kernel kConvert("convert", make_launch<Convert>);

}  // namespace
}  // namespace opserve
