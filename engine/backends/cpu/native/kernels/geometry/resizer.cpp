#include "kernels/geometry/resizer.hpp"

#include <cmath>
#include <optional>

#include "kernels/color/channels.hpp"
#include "kernels/common/picker.hpp"

namespace opserve {
namespace {

// As in engine/numerics/taps.py.
struct Taps {
  size_t each;
  std::vector<int64_t> indices;
  std::vector<float> weights;

  Taps(const Arguments& arguments, const std::string& name)
      : each(arguments.size(name + "_each")),
        indices(arguments.integers(name + "_indices")),
        weights(converted<float>(arguments.reals(name + "_weights"))) {}

  size_t size() const { return indices.size() / each; }
  size_t first(size_t i) const { return indices[i * each]; }
  size_t last(size_t i) const { return indices[(i + 1) * each - 1]; }
  // Of the second of two, in Q15.
  int16_t share(size_t i) const { return each == 1 ? 0 : std::min(32767.0f, weights[2 * i + 1] * 32768 + 0.5f); }

  // Whether each result is the mean of the next two pixels.
  bool halve() const {
    for (size_t i = 0; i < indices.size(); ++i) {
      if (size_t(indices[i]) != i || weights[i] != 0.5f) return false;
    }
    return true;
  }
};

class PlaneResizer : public Resizer {
 protected:
  PlaneResizer(const Arguments& arguments, const std::string& name)
      : plane_(arguments, name),
        rows_(arguments, name + "_rows"),
        columns_(arguments, name + "_columns"),
        length_(columns_.size() * plane_.channels) {}

  // The bytes from the source rows of one result to those of the next.
  ptrdiff_t ahead(size_t y) const {
    return std::max<size_t>(rows_.first(std::min(y + 1, rows_.size() - 1)) - rows_.first(y), 1) * plane_.stride;
  }

  Plane plane_;
  Taps rows_, columns_;
  size_t length_;
};

class Picking final : public PlaneResizer {
 public:
  Picking(const Arguments& arguments, const std::string& name)
      : PlaneResizer(arguments, name), pixel_bytes_(plane_.channels * arguments.size("itemsize")) {
    if (pixel_bytes_ <= kBlockBytes) picker_ = Picker::of_pixels(columns_.indices, plane_.step, pixel_bytes_);
  }

  Cache start(Scratch& scratch) const override { return {{scratch.take<uint8_t>(columns_.size())}}; }

  void stored(void* image, size_t y, Cache&, void* out) const override {
    const uint8_t* row = plane_.row(image, rows_.first(y));
    auto* to = static_cast<uint8_t*>(out);
    if (picker_) return picker_->copy(row, ahead(y), to);
    for (const size_t x : columns_.indices) to = std::copy_n(row + x * plane_.step, pixel_bytes_, to);
  }

  void real(void* image, size_t y, Cache& cache, float* out) const override {
    const auto* bytes = static_cast<uint8_t*>(cache.rows[0]);
    stored(image, y, cache, cache.rows[0]);
    for (size_t at = 0, end = length_; at < end; at += kQuad) {
      const auto values = load_integers(bytes + at, 0);
      for (int i = 0; i < 4; ++i) store(out + at + i * kLanes, to_f32(values[i]));
    }
  }

 private:
  size_t pixel_bytes_;
  std::optional<Picker> picker_;
};

// Rows are resized first, to Q7, and the last two are kept.
class Linear final : public PlaneResizer {
 public:
  Linear(const Arguments& arguments, const std::string& name)
      : PlaneResizer(arguments, name),
        picker_(neighbours()),
        shares_(round_up(length_, kWords)),
        halves_(plane_.step == 1 && rows_.halve() && columns_.halve()) {
    for (size_t i = 0; i < length_; ++i) shares_[i] = columns_.share(i / plane_.channels);
  }

  Cache start(Scratch& scratch) const override {
    return {{scratch.take<int16_t>(length_), scratch.take<int16_t>(length_)}};
  }

  void stored(void* image, size_t y, Cache& cache, void* out) const override {
    auto* to = static_cast<uint8_t*>(out);
    if (halves_) return halve_rows(plane_.row(image, 2 * y), plane_.row(image, 2 * y + 1), to, length_);
    fill_row(to, length_, [row = blended(image, y, cache)](size_t at) OPSERVE_LAMBDA {
      return narrow(round_q7(row(at)), round_q7(row(at + kWords)));
    });
  }

  void real(void* image, size_t y, Cache& cache, float* out) const override {
    const auto row = blended(image, y, cache);
    for (size_t at = 0, end = length_; at < end; at += kWords) {
      const auto words = bits_as<std::array<int16_t, kWords>>(row(at));
      for (size_t i : {size_t{0}, kLanes}) store(out + at + i, to_f32(load_widened(&words[i])) * 0x1p-7f);
    }
  }

 private:
  struct Blended {
    const int16_t *upper, *lower;
    Words share;
    OPSERVE_INLINE Words operator()(size_t at) const {
      return blend(load<Words>(upper + at), load<Words>(lower + at), share);
    }
  };

  std::vector<size_t> neighbours() const {
    std::vector<size_t> offsets;
    for (size_t i = 0; i < length_; ++i) {
      const size_t x = i / plane_.channels, channel = i % plane_.channels;
      offsets.insert(offsets.end(),
                     {columns_.first(x) * plane_.step + channel, columns_.last(x) * plane_.step + channel});
    }
    return offsets;
  }

  Blended blended(void* image, size_t y, Cache& cache) const {
    const uint8_t *upper = plane_.row(image, rows_.first(y)), *lower = plane_.row(image, rows_.last(y));
    if (cache.sources[1] == upper) {
      std::swap(cache.rows[0], cache.rows[1]);
      std::swap(cache.sources[0], cache.sources[1]);
    }
    const auto resized = [&](size_t slot, const uint8_t* source) {
      auto* row = static_cast<int16_t*>(cache.rows[slot]);
      if (std::exchange(cache.sources[slot], source) == source) return row;
      picker_.fill(source, ahead(y), row, [shares = shares_.data()](Bytes pairs, size_t at) OPSERVE_LAMBDA {
        const auto [left, right] = split_q7(pairs);
        return blend(left, right, load<Words>(shares + at));
      });
      return row;
    };
    return {resized(0, upper), resized(upper != lower, lower), splat(rows_.share(y))};
  }

  Picker picker_;
  std::vector<int16_t> shares_;
  bool halves_;
};

// sums = (first ? 0 : sums) + weight × row, for a scratch row of sums.
template <class T>
void add_row(const uint8_t* row, size_t count, float weight, bool first, float* sums) {
  const auto body = [=](const T* from, float* to) OPSERVE_LAMBDA {
    Quad<F32> values;
    if constexpr (std::is_integral_v<T> && !std::is_same_v<T, uint16_t>) {
      values = quad([whole = load_integers(from, 0)](int i) { return to_f32(whole[i]); });
    } else {
      values = quad([&](int i) { return load_as<float>(from + i * kLanes); });
    }
    for (int i = 0; i < 4; ++i, to += kLanes)
      store(to, first ? values[i] * weight : load<F32>(to) + values[i] * weight);
  };
  const size_t whole = count / kQuad * kQuad;  // No element may be added twice.
  const auto* values = reinterpret_cast<const T*>(row);
  along_row(whole, body, resumed(values), near(sums));
  along_row(count - whole, body, resumed(values + whole), near(sums + whole));
}

// A cubic blend may overshoot the type's range, and then saturates.
template <class T>
void store_row(const float* means, size_t count, void* out) {
  const auto body = [](const float* from, T* to) OPSERVE_LAMBDA {
    const auto real = quad([&](int i) { return load<F32>(from + i * kLanes); });
    if constexpr (std::is_integral_v<T>) {
      const auto whole = quad([&](int i) { return round_down(real[i] + 0.5f); });
      if constexpr (std::is_same_v<T, uint16_t>) {
        for (int i = 0; i < 4; ++i) {
          const I32 bounded = lesser(greater(whole[i], I32{}), splat(0xFFFF));
          store(to + i * kLanes, __builtin_convertvector(bounded, Vec<T, kLanes>));
        }
      } else {
        store_integers(to, whole, 0);
      }
    } else {
      for (int i = 0; i < 4; ++i) store_f32(to + i * kLanes, real[i]);
    }
  };
  along_row(count, body, near(means), resumed(static_cast<T*>(out)));
}

// Rows are summed first, in F32. The sums are followed by one pixel of the constant, for the taps that lie outside.
class Weighted final : public PlaneResizer {
 public:
  Weighted(const Arguments& arguments, const std::string& name)
      : PlaneResizer(arguments, name), constant_(arguments.real("constant")) {
    with_type<uint8_t, int8_t, uint16_t, int16_t, Half, float>(arguments.text("dtype"), [&](auto stored) {
      add_ = add_row<decltype(stored)>;
      store_ = store_row<decltype(stored)>;
    });
    const size_t itemsize = arguments.size("itemsize"), step = plane_.step / itemsize;
    size_t left = plane_.width, right = 0;
    for (const size_t x : columns_.indices) {
      if (x < plane_.width) left = std::min(left, x), right = std::max(right, x);
    }
    skipped_ = left * plane_.step;
    span_ = (right - left) * step + plane_.channels;
    for (int64_t& x : columns_.indices) x = x < 0 ? span_ : (x - left) * step;
    if (plane_.channels > kMostGathered) return;
    for (size_t first = 0; first < length_; first += kLanes) {
      for (size_t i = 0; i < columns_.each * kLanes; ++i) {
        const size_t at = std::min(first + i % kLanes, length_ - 1);
        const size_t tap = at / plane_.channels * columns_.each + i / kLanes;
        offsets_.push_back((columns_.indices[tap] + at % plane_.channels) * sizeof(float));
        weights_.push_back(columns_.weights[tap]);
      }
    }
  }

  Cache start(Scratch& scratch) const override {
    return {{scratch.take<float>(span_ + plane_.channels), scratch.take<float>(length_)}};
  }

  void stored(void* image, size_t y, Cache& cache, void* out) const override {
    auto* means = static_cast<float*>(cache.rows[1]);
    real(image, y, cache, means);
    store_(means, length_, out);
  }

  void real(void* image, size_t y, Cache& cache, float* out) const override {
    auto* sums = static_cast<float*>(cache.rows[0]);
    for (size_t k = 0; k < rows_.each; ++k) {
      const int64_t row = rows_.indices[y * rows_.each + k];
      const float weight = rows_.weights[y * rows_.each + k];
      if (weight == 0) continue;  // It would turn an infinity into NaN.
      if (row >= 0) add_(plane_.row(image, row) + skipped_, span_, weight, k == 0, sums);
      for (size_t i = 0; row < 0 && i < span_; ++i) sums[i] = k ? sums[i] + constant_ * weight : constant_ * weight;
    }
    std::fill_n(sums + span_, plane_.channels, constant_);
    plane_.channels > kMostGathered ? sum_pixels(sums, out) : sum_gathered(sums, out);
  }

 private:
  static constexpr size_t kMostGathered = 4;

  void sum_gathered(const float* sums, float* out) const {
    const int32_t* offsets = offsets_.data();
    const float* weights = weights_.data();
    for (size_t at = 0, each = columns_.each, end = length_; at < end; at += kLanes) {
      F32 sum = splat(-0.0f);
      for (size_t k = 0; k < each; ++k, offsets += kLanes, weights += kLanes) {
        const F32 weight = load<F32>(weights), term = F32(gather(sums, load<I32>(offsets))) * weight;
        sum = weight == 0 ? sum : sum + term;
      }
      store(out + at, sum);
    }
  }

  void sum_pixels(const float* sums, float* out) const {
    for (size_t x = 0, each = columns_.each, channels = plane_.channels; x < columns_.size(); ++x, out += channels) {
      const int64_t* starts = &columns_.indices[x * each];
      const float* weights = &columns_.weights[x * each];
      for (size_t at = 0; at < channels; at += kLanes) {
        F32 sum = splat(-0.0f);
        for (size_t k = 0; k < each && weights[k] != 0; ++k) sum += load<F32>(sums + starts[k] + at) * weights[k];
        store(out + at, sum);
      }
    }
  }

  float constant_;
  decltype(&add_row<float>) add_;
  decltype(&store_row<float>) store_;
  size_t skipped_, span_;
  std::vector<int32_t> offsets_;  // [vector, tap, lane]
  std::vector<float> weights_;
};

}  // namespace

std::unique_ptr<Resizer> Resizer::make(const Arguments& arguments, const std::string& name) {
  const std::string& method = arguments.text(name + "_method");
  if (method == "PICK") return std::make_unique<Picking>(arguments, name);
  if (method == "LINEAR") return std::make_unique<Linear>(arguments, name);
  return std::make_unique<Weighted>(arguments, name);
}

}  // namespace opserve
