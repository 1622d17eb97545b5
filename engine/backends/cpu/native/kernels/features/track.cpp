// One level of Lucas-Kanade tracking.
// Buffers: the old and the new image, the points, their guesses, and the results, which may be the guesses.
#include <cmath>

#include "kernels/common/borders.hpp"

namespace opserve {
namespace {

struct KeyPoint {
  float x, y, strength, scale, orientation, tracking_status, error;
};

struct Point {
  float x, y;
};

// Reads squares of an image between its pixels, in strips that are one vector wide.
class Windows {
 public:
  Windows(const Plane& plane, void* image, int outside, uint8_t* spare)
      : plane_(plane), image_(image), outside_(outside), spare_(spare) {}

  static size_t spare_bytes(size_t side) { return (side + 1) * (round_up(side, kLanes) + 1); }

  bool fits(Point middle, float reach) const {
    return middle.x >= reach && middle.x < plane_.width - 1 - reach && middle.y >= reach &&
           middle.y < plane_.height - 1 - reach;
  }

  // Calls f(row · stride + column, values), where `stride` is `side` rounded up to whole vectors.
  template <class F>
  OPSERVE_INLINE void read(Point middle, size_t side, const F& f) const {
    const ptrdiff_t x = middle.x, y = middle.y, left = x - side / 2, top = y - side / 2,
                    stride = round_up(side, kLanes);
    const bool inside = left >= 0 && top >= 0 && size_t(left + stride) < plane_.width && top + side < plane_.height;
    const uint8_t* corner = inside ? plane_.row(image_, top) + left : copied(left, top, side + 1, stride + 1);
    const size_t step = inside ? plane_.stride : stride + 1;
    const F32 across = splat(middle.x - x), down = splat(middle.y - y);
    const auto along = [&](const uint8_t* at) OPSERVE_LAMBDA {
      return multiply_add(load_f32(at + 1) - load_f32(at), across, load_f32(at));
    };
    for (ptrdiff_t column = 0; column < stride; column += kLanes) {
      const uint8_t* at = corner + column;
      F32 upper = along(at);
      for (size_t index = column; index < side * stride; index += stride) {
        const F32 lower = along(at += step);
        f(index, multiply_add(lower - upper, down, upper));
        upper = lower;
      }
    }
  }

 private:
  __attribute__((noinline)) const uint8_t* copied(ptrdiff_t left, ptrdiff_t top, ptrdiff_t rows,
                                                  ptrdiff_t columns) const {
    const ptrdiff_t first = std::max<ptrdiff_t>(left, 0), end = std::min<ptrdiff_t>(left + columns, plane_.width);
    for (ptrdiff_t y = top; y < top + rows; ++y) {
      const ptrdiff_t nearest = std::clamp<ptrdiff_t>(y, 0, plane_.height - 1);
      const uint8_t* row = plane_.row(image_, nearest);
      uint8_t* to = spare_ + (y - top) * columns;
      std::memset(to, outside_ == kNearest ? row[end - 1] : outside_, columns);
      if (outside_ == kNearest) to[0] = row[0];  // A window that fits reaches only one pixel further.
      if (outside_ == kNearest || nearest == y) std::memcpy(to + (first - left), row + first, end - first);
    }
    return spare_;
  }

  const Plane& plane_;
  void* image_;
  int outside_;
  uint8_t* spare_;
};

class Track final : public Launch {
 public:
  explicit Track(const Arguments& arguments)
      : old_(arguments, "old"),
        new_(arguments, "new"),
        count_(arguments.size("count")),
        side_(arguments.size("side")),
        iterations_(arguments.size("iterations")),
        outside_(arguments.integer("outside")),
        scale_(arguments.real("scale")),
        gain_(arguments.real("gain")),
        epsilon_(arguments.real("epsilon")) {}

  void run(void* const* buffers, Workers& workers) const override {
    for_bands(workers, count_, 32 * side_ * side_, 1, [&](Scratch& scratch, size_t begin, size_t end) {
      auto* const spare = scratch.take<uint8_t>(Windows::spare_bytes(side_ + 2));
      const auto rows =
          array_of<4>([&](size_t) { return scratch.take<float>((side_ + 2) * round_up(side_ + 2, kLanes)); });
      const Windows before(old_, buffers[0], outside_, spare), after(new_, buffers[1], outside_, spare);
      for (size_t i = begin; i < end; ++i) {
        const auto entry = [&](size_t buffer) { return static_cast<char*>(buffers[buffer]) + i * sizeof(KeyPoint); };
        auto point = load<KeyPoint>(entry(2));
        const auto guess = load<KeyPoint>(entry(3));
        Point found = {guess.x * gain_, guess.y * gain_};
        const bool wanted = point.tracking_status != 0 && guess.tracking_status != 0;
        const bool tracked = wanted && follow(before, after, {point.x * scale_, point.y * scale_}, found, rows);
        if (!wanted || (!tracked && scale_ == 1)) {
          point.tracking_status = 0;
        } else {
          point.x = found.x, point.y = found.y;
        }
        store(entry(4), point);
      }
    });
  }

 private:
  // Moves `guess`, and tells whether the level was seen through.
  bool follow(const Windows& before, const Windows& after, Point point, Point& guess, const Quad<float*>& rows) const {
    const size_t side = side_, stride = round_up(side, kLanes), wide = round_up(side + 2, kLanes);
    if (!before.fits(point, side / 2)) return false;
    float *const around = rows[0], *const old = rows[1], *const gx = rows[2], *const gy = rows[3];
    before.read(point, side + 2, [&](size_t at, F32 values) OPSERVE_LAMBDA { store(around + at, values); });

    F32 xx{}, yy{}, xy{};
    for (size_t column = 0; column < side; column += kLanes) {
      const F32 share = first_lanes(side - column) ? splat(1.0f / 32) : F32{};
      const F32 outer = 3 * share, inner = 10 * share;
      const auto along = [&](size_t row) OPSERVE_LAMBDA {
        const float* at = around + row * wide + column;
        const F32 left = load<F32>(at), middle = load<F32>(at + 1), right = load<F32>(at + 2);
        return std::array{middle, right - left, multiply_add(left + right, outer, middle * inner)};
      };
      auto above = along(0), level = along(1);
      for (size_t row = 0, at = column; row < side; ++row, at += stride) {
        const auto below = along(row + 2);
        const F32 x = multiply_add(above[1] + below[1], outer, level[1] * inner), y = below[2] - above[2];
        store(old + at, level[0]), store(gx + at, x), store(gy + at, y);
        xx = multiply_add(x, x, xx), yy = multiply_add(y, y, yy), xy = multiply_add(x, y, xy);
        above = level, level = below;
      }
    }
    const double a = sum_lanes<float>(xx), b = sum_lanes<float>(yy), c = sum_lanes<float>(xy);
    if ((a + b - std::sqrt((a - b) * (a - b) + 4 * c * c)) / 2 < 0.1024 * side * side) return false;

    const double inverse = 1 / (a * b - c * c);
    Point last{kInfinity, kInfinity};
    for (size_t turn = 0; turn < iterations_; ++turn) {
      if (!after.fits(guess, side / 2)) return false;
      F32 by_x{}, by_y{};
      after.read(guess, side, [&](size_t at, F32 values) OPSERVE_LAMBDA {
        const F32 change = load<F32>(old + at) - values;
        by_x = multiply_add(change, load<F32>(gx + at), by_x), by_y = multiply_add(change, load<F32>(gy + at), by_y);
      });
      const double u = sum_lanes<float>(by_x), v = sum_lanes<float>(by_y);
      const Point step = {float((b * u - c * v) * inverse), float((a * v - c * u) * inverse)};
      const bool settled = step.x * step.x + step.y * step.y <= epsilon_;
      const bool swings = std::abs(step.x + last.x) < 0.01f && std::abs(step.y + last.y) < 0.01f;
      const float share = swings && !settled && turn + 1 < iterations_ ? 0.5f : 1;
      guess = {guess.x + share * step.x, guess.y + share * step.y};
      if (settled || swings) break;
      last = step;
    }
    return true;
  }

  Plane old_, new_;
  size_t count_, side_, iterations_;
  int outside_;
  float scale_, gain_, epsilon_;
};

const Kernel kTrack("track", make_launch<Track>);

}  // namespace
}  // namespace opserve
