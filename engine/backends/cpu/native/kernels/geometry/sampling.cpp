// Reads F32 maps with their channels last at positions that come with each run. A channel has a lane.
// Buffers: source, the grid or the regions, target.
#include <cmath>

#include "kernels/common/pointwise.hpp"

namespace opserve {
namespace {

struct Maps {
  explicit Maps(const Arguments& arguments)
      : items(arguments.integer("items")),
        height(arguments.integer("height")),
        width(arguments.integer("width")),
        channels(arguments.integer("channels")) {}

  const float* pixel(const void* maps, ptrdiff_t item, ptrdiff_t y, ptrdiff_t x) const {
    return static_cast<const float*>(maps) + ((item * height + y) * width + x) * channels;
  }

  ptrdiff_t items, height, width, channels;
};

// A pixel along one axis. One with no weight is never read, since it might be infinite.
struct Neighbour {
  ptrdiff_t index;
  float weight;
};

template <int kTaps>
class SampleGrid final : public Launch {
 public:
  explicit SampleGrid(const Arguments& arguments)
      : maps_(arguments),
        positions_(arguments.size("positions")),
        aligns_corners_(arguments.size("align_corners")),
        has_zeros_(arguments.text("padding") == "ZEROS"),
        reflects_(arguments.text("padding") == "REFLECTION") {}

  void run(void* const* buffers, Workers& workers) const override {
    const size_t grain = workers.task_bytes() / (kTaps * kTaps * sizeof(float) * (maps_.channels + kLanes));
    workers.for_ranges(maps_.items * positions_, grain, [&](size_t begin, size_t end) {
      for_each_run(begin, end - begin, positions_, [&](size_t item, size_t first, size_t count) {
        for (size_t at = first; at < first + count; ++at) sample(buffers, item, at);
      });
    });
  }

 private:
  OPSERVE_INLINE void sample(void* const* buffers, size_t item, size_t position) const {
    const auto [x, y] = load<std::array<float, 2>>(static_cast<const float*>(buffers[1]) + 2 * position);
    const auto rows = neighbours(y, maps_.height), columns = neighbours(x, maps_.width);
    const float* pixels[kTaps * kTaps];
    float weights[kTaps * kTaps];
    size_t terms = 0;
    for (const Neighbour& row : rows) {
      for (const Neighbour& column : columns) {
        pixels[terms] = maps_.pixel(buffers[0], item, row.index, column.index);
        weights[terms] = row.weight * column.weight;
        terms += weights[terms] != 0;
      }
    }
    float* out = static_cast<float*>(buffers[2]) + position * maps_.channels;
    for (size_t at = 0, channels = maps_.channels; at < channels; at += kLanes) {
      F32 sum{};
      for (size_t i = 0; i < terms; ++i)
        sum = multiply_add(load_some(pixels[i] + at, channels - at), splat(weights[i]), sum);
      store_some(out + at, channels - at, sum);
    }
  }

  OPSERVE_INLINE std::array<Neighbour, kTaps> neighbours(float normalized, ptrdiff_t size) const {
    const float exact = aligns_corners_ ? (normalized + 1) / 2 * (size - 1) : ((normalized + 1) * size - 1) / 2;
    const float at = exact > -0x1p22f ? std::min(exact, 0x1p22f) : -0x1p22f;
    const float before = kTaps == 1 ? std::nearbyint(at) : std::floor(at), share = at - before, rest = 1 - share;
    std::array<float, kTaps> weights;
    if constexpr (kTaps == 1) {
      weights = {1};
    } else if constexpr (kTaps == 2) {
      weights = {rest, share};
    } else {
      weights = {-0.75f * share * rest * rest, rest * (1 + share - 1.25f * share * share),
                 share * (1 + rest - 1.25f * rest * rest), -0.75f * rest * share * share};
    }
    std::array<Neighbour, kTaps> all;
    for (int i = 0; i < kTaps; ++i) all[i] = inside({ptrdiff_t(before) + i - (kTaps == 4), weights[i]}, size);
    return all;
  }

  OPSERVE_INLINE Neighbour inside(Neighbour given, ptrdiff_t size) const {
    if (given.index >= 0 && given.index < size) return given;
    if (!reflects_) return {std::clamp<ptrdiff_t>(given.index, 0, size - 1), has_zeros_ ? 0 : given.weight};
    const ptrdiff_t period = std::max<ptrdiff_t>(1, 2 * (size - aligns_corners_));
    const ptrdiff_t index = (given.index % period + period) % period;
    return {index < size ? index : period - index - !aligns_corners_, given.weight};
  }

  Maps maps_;
  size_t positions_;  // Of one item.
  bool aligns_corners_, has_zeros_, reflects_;
};

const Kernel kSampleGrid("sample_grid", [](const Arguments& arguments) {
  return with_constant<1, 2, 4>(arguments.size("taps"),
                                [&](auto taps) { return make_launch<SampleGrid<taps()>>(arguments); });
});

class AlignRegions final : public Launch {
 public:
  explicit AlignRegions(const Arguments& arguments)
      : maps_(arguments),
        regions_(arguments.size("regions")),
        rows_(arguments.size("rows")),
        columns_(arguments.size("columns")),
        samples_(arguments.size("samples")),
        scale_(arguments.real("scale")),
        is_aligned_(arguments.size("aligned")),
        takes_greatest_(arguments.text("pool_type") == "MAX") {}

  void run(void* const* buffers, Workers& workers) const override {
    const size_t bins = rows_ * columns_;
    const size_t grain = divide_up(kTaskBytes / 16, maps_.channels + kLanes), bytes = maps_.channels * sizeof(float);
    workers.for_ranges_with_scratch(regions_ * bins, grain, bytes, [&](size_t bin, size_t end, char* scratch) {
      for (; bin < end; ++bin) {
        const auto [item, left, top, right, bottom] =
            load<std::array<float, 5>>(static_cast<const float*>(buffers[1]) + 5 * (bin / bins));
        const Side down = side(top, bottom, bin % bins / columns_, rows_),
                   across = side(left, right, bin % columns_, columns_);
        float* out = static_cast<float*>(buffers[2]) + bin * maps_.channels;
        const bool exists = item >= 0 && item < maps_.items && down.samples && across.samples;
        if (exists) {
          pool_bin(buffers[0], item, down, across, out, reinterpret_cast<float*>(scratch));
        } else {
          std::fill_n(out, maps_.channels, 0);
        }
      }
    });
  }

 private:
  static constexpr float kMostSamples = 1024;

  // A bin along one axis.
  struct Side {
    float start, length;
    int samples;

    // Of one sample. Neither has any weight if it lies too far outside.
    std::array<Neighbour, 2> neighbours(int sample, ptrdiff_t size) const {
      const float exact = start + (sample + 0.5f) * length / samples;
      if (!(exact >= -1 && exact <= size)) return {};
      const float at = std::clamp<float>(exact, 0, size - 1);
      const ptrdiff_t before = at;
      return {{{before, 1 - (at - before)}, {std::min(before + 1, size - 1), at - before}}};
    }
  };

  Side side(float low, float high, size_t bin, size_t bins) const {
    const float shift = is_aligned_ ? 0.5f : 0, start = low * scale_ - shift, extent = high * scale_ - shift - start;
    const float length = (!is_aligned_ && extent < 1 ? 1 : extent) / bins;
    const float samples = samples_ ? samples_ : std::ceil(length);
    return {start + bin * length, length, samples > 0 && samples <= kMostSamples ? int(samples) : 0};
  }

  // A pass is whole rows of samples.
  void pool_bin(const void* source, ptrdiff_t item, const Side& down, const Side& across, float* out,
                float* pass) const {
    const int each = takes_greatest_ ? down.samples : divide_up(kPassTerms, across.samples);
    pool_rows(source, item, down, across, 0, each, out);
    for (int top = each; top < down.samples; top += each) {
      pool_rows(source, item, down, across, top, top + each, pass);
      map_floats(
          out, maps_.channels, [](F32 a, F32 b) { return a + b; }, out, pass);
    }
  }

  void pool_rows(const void* source, ptrdiff_t item, const Side& down, const Side& across, int top, int bottom,
                 float* out) const {
    const float share = 1.0f / (down.samples * across.samples);
    std::fill_n(out, maps_.channels, takes_greatest_ ? -kInfinity : 0);
    for (int y = top; y < std::min(bottom, down.samples); ++y) {
      const auto rows = down.neighbours(y, maps_.height);
      for (int x = 0; x < across.samples; ++x) {
        const auto columns = across.neighbours(x, maps_.width);
        const float* pixels[4];
        float weights[4];
        for (int i = 0; i < 4; ++i) {
          pixels[i] = maps_.pixel(source, item, rows[i / 2].index, columns[i % 2].index);
          weights[i] = rows[i / 2].weight * columns[i % 2].weight;
        }
        for (size_t at = 0, channels = maps_.channels; at < channels; at += kLanes) {
          const auto terms =
              quad([&](int i) { return weights[i] ? weights[i] * load_some(pixels[i] + at, channels - at) : F32{}; });
          const F32 so_far = load_some(out + at, channels - at);
          store_some(out + at, channels - at,
                     takes_greatest_
                         ? maximum(so_far, maximum(maximum(terms[0], terms[1]), maximum(terms[2], terms[3])))
                         : so_far + share * ((terms[0] + terms[1]) + (terms[2] + terms[3])));
        }
      }
    }
  }

  Maps maps_;
  size_t regions_, rows_, columns_, samples_;
  float scale_;
  bool is_aligned_, takes_greatest_;
};

const Kernel kAlignRegions("align_regions", make_launch<AlignRegions>);

}  // namespace
}  // namespace opserve
