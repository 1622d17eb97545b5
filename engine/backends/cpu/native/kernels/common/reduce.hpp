// Reductions over threads, with no allocation and a result that does not depend on how many threads there are.
#pragma once

#include "kernels/common/kernel.hpp"

namespace opserve {

// Merges measure(begin, end) over ranges that cover [0, count). A range is a multiple of `grain`.
template <size_t kMostParts = 64, class Measure>
auto reduce_ranges(Workers& workers, size_t count, size_t grain, const Measure& measure) {
  if (count <= grain) return measure(0, count);
  grain *= divide_up(count, grain * kMostParts);
  std::array<decltype(measure(0, 0)), kMostParts> parts;
  workers.for_ranges(count, grain, [&](size_t begin, size_t end) { parts[begin / grain] = measure(begin, end); });
  for (size_t part = 1; part < divide_up(count, grain); ++part) parts[0].merge(parts[part]);
  return parts[0];
}

// For work that is already one of many tasks. It has no scratch to give.
class SingleWorker final : public Workers {
  void dispatch(size_t tasks, Task task, const void* context, size_t) override {
    for (size_t index = 0; index < tasks; ++index) task(context, index, nullptr);
  }
};

// Calls body(group, workers) for every group. Groups that fit a core's cache are shared out whole, so that a
// second pass over one finds it there. Larger ones take turns, and each has all the threads.
template <class Body>
void for_each_group(Workers& workers, size_t groups, size_t group_bytes, const Body& body) {
  if (groups == 1 || group_bytes > 4 * kTaskBytes) {
    for (size_t group = 0; group < groups; ++group) body(group, workers);
    return;
  }
  workers.for_ranges(groups, kTaskBytes / group_bytes, [&](size_t begin, size_t end) {
    SingleWorker alone;
    for (size_t group = begin; group < end; ++group) body(group, alone);
  });
}

}  // namespace opserve
