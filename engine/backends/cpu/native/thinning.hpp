// The serial tail of the detectors, which runs on the host after any back end.
#pragma once

#include <cstddef>

namespace opserve {

// Goes through `count` finite (x, y) pairs in order, and keeps each that is at least `distance` from all kept so far.
void thin(const double* points, size_t count, double distance, bool* kept);

}  // namespace opserve
