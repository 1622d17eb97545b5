// Weights, rearranged into the order in which a multiplier reads them.
#pragma once

#include "kernels/products/convolution.hpp"
#include "kernels/products/matrix.hpp"
#include "simd/multipliers.hpp"

namespace opserve {

// The loops for in-order cores load weights before they know that there are any more.
constexpr size_t kReadAheadBytes = 2 * kVectorBytes;

// A set is one group's output channels, cut into panels of `width` side by side. A panel has a word of each output
// channel for each step of the sum. The steps come in runs, which are the elements that lie side by side in a band too.
//
// 8-bit elements and weights keep their offsets, so such a set ends with what corrects for those: a term for each
// output channel, and a panel of ones that sums a window's elements.
template <class M>
class Panels {
 public:
  using Weight = typename M::Weight;
  static constexpr bool kKeepsOffsets = sizeof(Weight) == 1;

  // The last panel of a set narrows to a multiple of `unit`.
  Panels(const Convolution& shape, const Arguments& arguments, ptrdiff_t width, ptrdiff_t unit)
      : width(width),
        run_taps(shape.columns.dilation == 1 ? shape.columns.taps : 1),
        runs(shape.taps() / run_taps),
        run_words(divide_up(run_taps * shape.channels, M::kDepth)),
        shape_(shape),
        unit_(unit),
        filter_bytes_(runs * run_words * M::kDepth * sizeof(Weight)) {
    if constexpr (!M::kIsFloat) {
      is_signed_ = arguments.text("weights_dtype") == "int8";
      offsets_ = arguments.integers("weight_offsets");
      const auto stays = [&](int64_t offset) { return offset + shift() != 0; };
      has_offsets = kKeepsOffsets && std::any_of(offsets_.begin(), offsets_.end(), stays);
    }
  }

  ptrdiff_t sets() const { return shape_.groups * (shape_.weights_per_item ? shape_.items : 1); }
  ptrdiff_t set_of(ptrdiff_t item, ptrdiff_t group) const {
    return (shape_.weights_per_item ? item * shape_.groups : 0) + group;
  }
  size_t bytes() const { return panel_at(sets(), 0) + kReadAheadBytes; }

  // Offsets in bytes.
  size_t panel_at(ptrdiff_t set, ptrdiff_t output_channel) const {
    const size_t set_bytes = (padded() + has_offsets * kLanes) * filter_bytes_ + kKeepsOffsets * 4 * padded();
    return set * set_bytes + output_channel * filter_bytes_;
  }
  size_t terms_at(ptrdiff_t set, ptrdiff_t output_channel) const {
    return panel_at(set, padded()) + 4 * output_channel;
  }
  size_t ones_at(ptrdiff_t set) const { return terms_at(set, padded()); }

  // What a packed weight's zero is.
  int32_t zero_of(ptrdiff_t output_channel) const {
    return offsets_[offsets_.size() > 1 ? output_channel : 0] + shift();
  }

  bool has_one_zero() const { return offsets_.size() == 1; }

  void pack(const char* weights, char* packed, int element_zero, Workers& workers) const {
    const Cut cut(shape_.output_channels, width, width);
    const size_t grain = kTaskBytes / (width * filter_bytes_);
    workers.for_ranges(sets() * cut.parts, grain, [&](size_t begin, size_t end) {
      for (size_t panel = begin; panel < end; ++panel) {
        size_t set = panel;
        const Span output_channels = cut.take(set);
        pack_panel(weights, packed, set, output_channels, element_zero);
        if (has_offsets && !output_channels.first) pack_ones(reinterpret_cast<Weight*>(packed + ones_at(set)));
      }
    });
  }

  ptrdiff_t width, run_taps, runs, run_words;
  bool has_offsets = false;  // Whether any packed weight's zero is not 0.

 private:
  ptrdiff_t padded() const { return round_up(shape_.output_channels, unit_); }
  int shift() const { return kKeepsOffsets && !is_signed_ ? -128 : 0; }

  // Where an element comes in the sum.
  struct Step {
    size_t run_start, element;  // The elements of the runs before its own, and its place in that.
  };

  Step step_of(size_t tap, size_t channel) const {
    return {tap / run_taps * run_words * M::kDepth, tap % run_taps * shape_.channels + channel};
  }

  // The place of a weight in a panel of `across` output channels.
  size_t index_of(Step step, size_t across, size_t output_channel) const {
    const size_t word = step.element / M::kDepth, within_word = step.element % M::kDepth;
    if constexpr (M::kPairing == Pairing::kRotations) {
      // In each whole vector of a run, lane i meets the words i + turn and i + turn + kLanes.
      constexpr size_t kWords = 2 * kLanes;
      if (const size_t first = word / kWords * kWords; first + kWords <= size_t(run_words)) {
        const size_t lane = output_channel % kLanes, ahead = (word - lane) % kWords;
        const size_t turn = ahead % kLanes, half = ahead / kLanes;
        const size_t words = (first + 2 * turn) * across + 2 * (output_channel - lane) + half * kLanes + lane;
        return step.run_start * across + words * M::kDepth + within_word;
      }
    }
    return step.run_start * across + (word * across + output_channel) * M::kDepth + within_word;
  }

  void pack_panel(const char* weights, char* packed, ptrdiff_t set, Span output_channels, int element_zero) const {
    const Strides& from = shape_.weights;
    const ptrdiff_t across = round_up(output_channels.count, unit_),
                    first = set % shape_.groups * shape_.output_channels + output_channels.first;
    auto* const panel = reinterpret_cast<Weight*>(packed + panel_at(set, output_channels.first));
    if (across > output_channels.count || M::kDepth > 1) std::memset(panel, 0, across * filter_bytes_);
    uint32_t terms[kStrip] = {};
    for (ptrdiff_t tap = 0; tap < shape_.taps(); ++tap) {
      const char* at = weights + set / shape_.groups * shape_.weights_per_item +
                       from.at(first, tap / shape_.columns.taps, tap % shape_.columns.taps, 0);
      if constexpr (M::kIsFloat) {
        constexpr ptrdiff_t kOne = sizeof(Weight);
        char* const to = reinterpret_cast<char*>(panel + index_of(step_of(tap, 0), across, 0));
        matrix_copier(kOne)(at, {from.channel, from.item}, to, {kOne * across, kOne}, shape_.channels,
                            output_channels.count);
      } else {
        pack_integers(at, tap, {first, output_channels.count}, across, panel, terms);
      }
    }
    if constexpr (kKeepsOffsets) {
      for (ptrdiff_t i = 0; i < across; ++i)
        store(packed + terms_at(set, output_channels.first + i), terms[i] * -element_zero);
    }
  }

  // Adds each output channel's weights, less their offset, to `sums`.
  void pack_integers(const char* tap_weights, ptrdiff_t tap, Span output_channels, ptrdiff_t across,
                     Weight* __restrict panel, uint32_t* __restrict sums) const {
    int32_t zeros[kStrip];
    for (ptrdiff_t i = 0; i < output_channels.count; ++i) zeros[i] = zero_of(output_channels.first + i);
    const ptrdiff_t stride = shape_.weights.item;
    const int flip = is_signed_ ? 0x80 : 0, lift = shift() - flip;
    for (ptrdiff_t channel = 0; channel < shape_.channels; ++channel) {
      const char* from = tap_weights + channel * shape_.weights.channel;
      const Step step = step_of(tap, channel);
      for (ptrdiff_t i = 0; i < output_channels.count; ++i) {
        const int32_t weight = (uint8_t(from[i * stride]) ^ flip) + lift, centred = weight - zeros[i];
        panel[index_of(step, across, i)] = kKeepsOffsets         ? weight
                                           : sizeof(Weight) == 4 ? narrow_weight(centred)
                                                                 : centred;
        sums[i] += centred;
      }
    }
  }

  void pack_ones(Weight* panel) const {
    std::memset(panel, 0, kLanes * filter_bytes_);
    for (ptrdiff_t tap = 0; tap < shape_.taps(); ++tap) {
      for (ptrdiff_t channel = 0; channel < shape_.channels; ++channel)
        panel[index_of(step_of(tap, channel), kLanes, 0)] = 1;
    }
  }

  Convolution shape_;
  ptrdiff_t unit_;
  size_t filter_bytes_;
  bool is_signed_ = false;
  std::vector<int64_t> offsets_;
};

// Makes a method's `pack(weights, packed, workers)` a launch of its own, so that constant weights are packed once.
template <class Method>
class Packing : public Launch {
 public:
  explicit Packing(const Arguments& arguments) : method_(arguments) {}

  size_t result_bytes() const override { return method_.packed_bytes(); }
  void run(void* const* buffers, Workers& workers) const override {
    method_.pack(static_cast<const char*>(buffers[0]), static_cast<char*>(buffers[1]), workers);
  }

 private:
  Method method_;
};

// The method itself, or with the argument `packs` its packing.
template <class Method>
LaunchPointer make_method(const Arguments& arguments) {
  return arguments.has("packs") ? make_launch<Packing<Method>>(arguments) : make_launch<Method>(arguments);
}

// The same with the one of the multipliers that the argument `multiplier` names.
template <template <class> class Method, class M, class... Others>
LaunchPointer make_method_with(const Arguments& arguments) {
  if (arguments.text("multiplier") == M::kName) return make_method<Method<M>>(arguments);
  if constexpr (sizeof...(Others) > 0) return make_method_with<Method, Others...>(arguments);
  throw std::invalid_argument("the kernel has no multiplier " + arguments.text("multiplier"));
}

}  // namespace opserve
