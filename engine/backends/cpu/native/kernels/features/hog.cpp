// Histograms of oriented gradients: of cells, normalized in blocks, and scored in windows.
// Buffers: source, target, and for scores the weights.
#include <cmath>

#include "kernels/common/angles.hpp"
#include "kernels/common/borders.hpp"

namespace opserve {
namespace {

// As in engine/primitives/features.py: `rows` by `columns` windows over a grid whose entries have `depth` values.
struct Tiling {
  size_t rows, columns, height, width, step_y, step_x, grid_width, depth;

  explicit Tiling(const Arguments& arguments) : Tiling(arguments.integers("tiling").data()) {}
  explicit Tiling(const int64_t* f)
      : rows(f[0]),
        columns(f[1]),
        height(f[2]),
        width(f[3]),
        step_y(f[4]),
        step_x(f[5]),
        grid_width(f[6]),
        depth(f[7]) {}

  // Where row `i` of a window starts.
  size_t start(size_t row, size_t column, size_t i) const {
    return ((row * step_y + i) * grid_width + column * step_x) * depth;
  }
};

template <bool kFolded>
class Cells final : public Launch {
 public:
  explicit Cells(const Arguments& arguments)
      : source_(arguments, "source"),
        cells_(arguments),
        bins_(arguments.size("bins")),
        outside_(arguments.integer("outside")) {
    starts_.resize(round_up(cells_.columns * cells_.width, kLanes));
    for (size_t x = 0; x < starts_.size(); ++x) starts_[x] = x / cells_.width * (bins_ + 1);
  }

  void run(void* const* buffers, Workers& workers) const override {
    const size_t width = cells_.columns * cells_.width, slots = cells_.columns * (bins_ + 1);
    for_bands(workers, cells_.rows, 4 * width * cells_.height, 1, [&](Scratch& scratch, size_t begin, size_t end) {
      BorderedRows<int16_t> rows(source_, buffers[0], 3, 1, outside_, scratch);
      // Slot k of a cell takes the shares of bins k − 1 and k together, so a pixel is one addition.
      auto* const sums = scratch.take<Shares>(slots);
      auto* const shares = scratch.take<Shares>(width);
      auto* const offsets = scratch.take<int32_t>(width);
      for (size_t row = begin; row < end; ++row) {
        std::fill_n(sums, slots, Shares{});
        for (size_t y = row * cells_.height; y < (row + 1) * cells_.height; ++y) {
          share_out({rows[y - 1], rows[y], rows[y + 1]}, shares, offsets);
          // Neighbours often share a slot, and would wait for each other.
          for (size_t first = 0; first < 4; ++first) {
#pragma GCC unroll 4
            for (size_t x = first; x < width; x += 4) sums[offsets[x]] += shares[x];
          }
        }
        float* out = static_cast<float*>(buffers[1]) + row * cells_.columns * bins_;
        for (const Shares* cell = sums; cell != sums + slots; cell += bins_ + 1, out += bins_) {
          for (size_t bin = 0; bin < bins_; ++bin) out[bin] = cell[bin][1] + cell[bin + 1][0];
          out[0] += cell[bins_][1], out[bins_ - 1] += cell[0][0];
        }
      }
    });
  }

 private:
  using Shares = Vec<float, 2>;

  void share_out(const std::array<const int16_t*, 3> rows, Shares* shares, int32_t* offsets) const {
    constexpr I32 kZip = make_lanes<I32>([](size_t i) { return i / 2 + i % 2 * kLanes; });
    const F32 bins_per_turn = splat<float>(bins_ * (kFolded ? 2 : 1));
    const int32_t* starts = starts_.data();
    for (size_t at = 0, end = starts_.size(); at < end; at += kLanes) {
      const F32 x = to_f32(load_widened(rows[1] + at + 1) - load_widened(rows[1] + at - 1));
      const F32 y = to_f32(load_widened(rows[2] + at) - load_widened(rows[0] + at));
      const F32 size = square_root(x * x + y * y),
                position = turns<kFineArctangent, kFolded>(x, y) * bins_per_turn + 0.5f;
      const I32 slot = round_down(position);
      const F32 upper = (position - to_f32(slot)) * size, lower = size - upper;
      store(offsets + at, slot + load<I32>(starts + at));
      store(shares + at, shuffle(lower, upper, kZip));
      store(shares + at + kLanes / 2, shuffle(lower, upper, kZip + int(kLanes / 2)));
    }
  }

  Plane source_;
  Tiling cells_;
  size_t bins_;
  int outside_;
  std::vector<int32_t> starts_;
};

class Blocks final : public Launch {
 public:
  explicit Blocks(const Arguments& arguments)
      : blocks_(arguments), euclidean_(arguments.integer("euclidean")), cap_(arguments.real("cap")) {}

  void run(void* const* buffers, Workers& workers) const override {
    const size_t run = blocks_.width * blocks_.depth, count = blocks_.height * run;
    workers.for_ranges(blocks_.rows, kTaskBytes / 4 / (blocks_.columns * count), [&](size_t begin, size_t end) {
      float* out = static_cast<float*>(buffers[1]) + begin * blocks_.columns * count;
      for (size_t row = begin; row < end; ++row) {
        for (size_t column = 0; column < blocks_.columns; ++column, out += count) {
          // Calls f(values, where they go, how many there are).
          const auto each = [&](const auto& f) OPSERVE_LAMBDA {
            for (size_t i = 0; i < blocks_.height; ++i) {
              const float* from = static_cast<const float*>(buffers[0]) + blocks_.start(row, column, i);
              for (size_t at = 0; at < run; at += kLanes)
                f(load_some(from + at, run - at), out + i * run + at, run - at);
            }
          };
          const auto norm = [&](const auto& f) OPSERVE_LAMBDA {
            F32 sum{};
            each([&](F32 x, float*, size_t) OPSERVE_LAMBDA { sum += euclidean_ ? f(x) * f(x) : f(x); });
            return euclidean_ ? std::sqrt(sum_lanes<float>(sum)) : sum_lanes<float>(sum);
          };
          const float first = 1 / (norm([](F32 x) { return x; }) + 0.1f * count);
          const auto capped = [&](F32 x) OPSERVE_LAMBDA { return min_number(x * first, splat(cap_)); };
          const float second = cap_ < kInfinity ? 1 / (norm(capped) + 0.001f) : 1;
          each([&](F32 x, float* to, size_t some) OPSERVE_LAMBDA { store_some(to, some, capped(x) * second); });
        }
      }
    });
  }

 private:
  Tiling blocks_;
  bool euclidean_;
  float cap_;
};

class Scores final : public Launch {
 public:
  explicit Scores(const Arguments& arguments) : windows_(arguments) {}

  void run(void* const* buffers, Workers& workers) const override {
    const auto *blocks = static_cast<const float*>(buffers[0]), *weights = static_cast<const float*>(buffers[2]);
    const size_t run = windows_.width * windows_.depth, columns = windows_.columns;
    const float bias = load<float>(weights + windows_.height * run);
    workers.for_ranges(
        windows_.rows, 4 * kTaskBytes / (columns * windows_.height * run), [&](size_t begin, size_t end) {
          for (size_t row = begin; row < end; ++row) {
            for (size_t first = 0; first < columns; first += kAtOnce) {
              const auto column = [&](size_t k) { return std::min(first + k, columns - 1); };
              std::array<F32, kAtOnce> sums{};
              for (size_t i = 0; i < windows_.height; ++i) {
                const auto starts =
                    array_of<kAtOnce>([&](size_t k) { return blocks + windows_.start(row, column(k), i); });
                const auto add = [&](size_t at, size_t some) OPSERVE_LAMBDA {
                  const F32 by = load_some(weights + i * run + at, some);
                  unrolled<kAtOnce>([&](auto k) OPSERVE_LAMBDA {
                    sums[k] = multiply_add(load_some(starts[k] + at, some), by, sums[k]);
                  });
                };
                for (size_t at = 0; at + kLanes <= run; at += kLanes) add(at, kLanes);
                if (run % kLanes) add(run - run % kLanes, run % kLanes);
              }
              float* out = static_cast<float*>(buffers[1]) + row * columns;
              unrolled<kAtOnce>([&](auto k) OPSERVE_LAMBDA { out[column(k)] = sum_lanes<float>(sums[k]) + bias; });
            }
          }
        });
  }

 private:
  static constexpr size_t kAtOnce = 8;  // Windows that share each load of weights.

  Tiling windows_;
};

const Kernel kHogCells("hog_cells", [](const Arguments& arguments) {
  return arguments.integer("folded") ? make_launch<Cells<true>>(arguments) : make_launch<Cells<false>>(arguments);
});
const Kernel kHogBlocks("hog_blocks", make_launch<Blocks>);
const Kernel kHogScores("hog_scores", make_launch<Scores>);

}  // namespace
}  // namespace opserve
