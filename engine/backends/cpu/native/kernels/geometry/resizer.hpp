// Resizes a plane row by row, by one of the methods of engine/numerics/taps.py.
#pragma once

#include "kernels/common/rows.hpp"

namespace opserve {

class Resizer {
 public:
  // What one thread keeps from row to row.
  struct Cache {
    Pair<void*> rows{};
    Pair<const uint8_t*> sources{};
  };

  // From the arguments whose names start with `name`.
  static std::unique_ptr<Resizer> make(const Arguments& arguments, const std::string& name);
  virtual ~Resizer() = default;

  virtual Cache start(Scratch& scratch) const = 0;
  // A row of the result in the source's type.
  virtual void stored(void* image, size_t y, Cache& cache, void* out) const = 0;
  // The same for U8, unrounded. `out` is a scratch row.
  virtual void real(void* image, size_t y, Cache& cache, float* out) const = 0;
};

}  // namespace opserve
