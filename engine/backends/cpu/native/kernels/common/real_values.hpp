// Readers turn a tensor's stored elements into real values, and writers do the reverse.
// Any reader joins any writer, so each storage type costs one loop and not one per pair of types.
#pragma once

#include "kernels/common/pointwise.hpp"

namespace opserve {

// `ranges` holds a [min, max] pair per batch item, for U8 tensors that are spread over their own range.

class Reader {
 public:
  virtual ~Reader() = default;
  virtual void read(const void* tensor, const float* ranges, size_t at, size_t count, float* real) const = 0;

  // Calls body(real values, first element, how many) for each tile of [at, at + count).
  template <class Body>
  void for_each_tile(const void* tensor, const float* ranges, size_t at, size_t count, const Body& body) const {
    alignas(64) float real[kTile];
    for_each_run(at, count, kTile, [&](size_t, size_t first, size_t length) {
      read(tensor, ranges, first, length, real);
      body(real, first, length);
    });
  }
};

class Writer {
 public:
  virtual ~Writer() = default;
  virtual void write(void* tensor, const float* ranges, size_t at, size_t count, const float* real) const = 0;
};

// From the arguments `input_*` and `output_*`. Both are null for F32, which holds real values as they are.
std::unique_ptr<Reader> make_reader(const Arguments& arguments, const std::string& input = "input");
std::unique_ptr<Writer> make_writer(const Arguments& arguments);

// How to cut an item's range into steps. Where max − min would overflow, all is done at half size.
struct Range {
  float factor, min, width;

  Range(const float* ranges, size_t item) {
    const auto [low, high] = load<std::array<float, 2>>(ranges + 2 * item);
    factor = high - low > std::numeric_limits<float>::max() ? 0.5f : 1.0f;
    min = low * factor;
    width = high * factor - min;
  }
};

}  // namespace opserve
