// A value of up to 32 bits and its index as one number, so that the greater value wins, and then the lower index.
#pragma once

#include <cstddef>
#include <cstdint>

namespace opserve {

constexpr int64_t ranked(int64_t value, size_t index) {
  return value * (int64_t{1} << 31) + int64_t(INT32_MAX - index);
}
constexpr int32_t index_of(int64_t ranked) { return INT32_MAX - (ranked & INT32_MAX); }

}  // namespace opserve
