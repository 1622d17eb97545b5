#include "thinning.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

namespace opserve {

// Kept points are chained by the cells of a grid. No cell is smaller than `distance`, so only nine can hold a rival.
void thin(const double* points, size_t count, double distance, bool* kept) {
  double width = 1, height = 1;
  for (size_t i = 0; i < count; ++i)
    width = std::max(width, points[2 * i]), height = std::max(height, points[2 * i + 1]);
  const double cell = std::max({distance, std::sqrt(width * height / (count + 1)), (width + height) / (count + 1)});
  const size_t columns = width / cell + 3, rows = height / cell + 3, none = count;
  std::vector<size_t> latest(rows * columns, none), earlier(count);

  for (size_t i = 0; i < count; ++i) {
    const double x = points[2 * i], y = points[2 * i + 1];
    const size_t own = size_t(std::max(y, 0.0) / cell + 1) * columns + size_t(std::max(x, 0.0) / cell + 1);
    const auto has_rival = [&](size_t place) {
      for (size_t other = latest[place]; other != none; other = earlier[other]) {
        const double dx = points[2 * other] - x, dy = points[2 * other + 1] - y;
        if (dx * dx + dy * dy < distance * distance) return true;
      }
      return false;
    };
    const auto row_has_rival = [&](size_t middle) {
      return has_rival(middle) || has_rival(middle - 1) || has_rival(middle + 1);
    };
    kept[i] = !row_has_rival(own) && !row_has_rival(own - columns) && !row_has_rival(own + columns);
    if (kept[i]) earlier[i] = latest[own], latest[own] = i;
  }
}

}  // namespace opserve
