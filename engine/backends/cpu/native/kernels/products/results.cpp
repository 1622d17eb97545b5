#include "kernels/products/results.hpp"

namespace opserve {
namespace {

// From the last vector back, so that none is overwritten before it is read.
void widen_in_place(char* halves, ptrdiff_t count) {
  for (ptrdiff_t at = round_up(count, kLanes); (at -= kLanes) >= 0;)
    store(halves + 4 * at, load_f32(reinterpret_cast<const Half*>(halves) + at));
}

}  // namespace

Results::Results(const Arguments& arguments)
    : activation_(arguments, "activation", arguments.has("factors")),
#ifdef OPSERVE_F16
      half_activation_(arguments, "activation"),
#endif
      target_(Strides::of(arguments, "target")),
      divisor_(arguments.real("divisor")),
      offset_(arguments.integer("target_offset")),
      in_halves_(arguments.text("multiplier") == "f16"),
      is_signed_(arguments.text("target_dtype") == "int8") {
  const std::string& dtype = arguments.text("target_dtype");
  if (arguments.has("factors") && dtype != "int32") {
    const auto& factors = arguments.reals("factors");
    factors_.assign(factors.begin(), factors.end());
    factors_.resize(factors.size() == 1 ? kStrip : factors.size() + kStrip, factors_[0]);
  }
  with_type<float, int32_t, Half, uint8_t, int8_t>(dtype, [&](auto stored) {
    using T = decltype(stored);
    const bool fused = sizeof(T) == 1 && activation_.is_clamp();
    itemsize_ = sizeof(T);
    scales_first_ = !factors_.empty() && !fused;
    narrow_ = &Results::narrow<T, false>;
    if constexpr (sizeof(T) == 1) {
      // A rectifier's bounds are often those of the type, and then saturation does its work.
      clamps_bytes_ =
          low() > std::numeric_limits<T>::min() - offset_ || high() < std::numeric_limits<T>::max() - offset_;
      if (fused) narrow_ = clamps_bytes_ ? &Results::narrow<T, true, true> : &Results::narrow<T, true>;
    }
  });
  const bool is_stored_alike = factors_.empty() && itemsize_ == (in_halves_ ? 2 : 4);
  const bool is_requantized = kRequantizesInRegisters && !factors_.empty() && !scales_first_;
  goes_to_target_ = target_.channel == itemsize_ && (is_stored_alike || is_requantized);
  copy_ = matrix_copier(itemsize_);
}

const float* Results::factors_from(ptrdiff_t output_channel) const {
  return factors_.empty() ? nullptr : factors_.data() + (factors_.size() > kStrip ? output_channel : 0);
}

Requantization Results::requantization(ptrdiff_t output_channel) const {
  return {factors_from(output_channel), offset_, is_signed_};
}

void Results::finish_in_target(char* to, ptrdiff_t columns, ptrdiff_t output_channels) const {
  if (activation_.is_clamp() && !clamps_bytes_) return;
  if (target_.column == output_channels * itemsize_) return activate(to, columns * output_channels);
  for (ptrdiff_t column = 0; column < columns; ++column) activate(to + column * target_.column, output_channels);
}

// Of values that have the target's type.
void Results::activate(char* values, size_t count) const {
  if (itemsize_ == 1) {
    // Rounding keeps the order, so the clamp may follow it. A flipped sign bit makes signed bytes compare as unsigned.
    const uint8_t flip = is_signed_ ? 0x80 : 0;
    const auto stored = [&](float bound) {
      return uint8_t(std::clamp(std::nearbyint(bound) + offset_ + flip, 0.f, 255.f));
    };
    const uint8_t least = stored(low()), most = stored(high());
    for (size_t i = 0; i < count; ++i) values[i] = std::min(std::max(uint8_t(values[i] ^ flip), least), most) ^ flip;
  } else if (itemsize_ == 4) {
    activation_(reinterpret_cast<float*>(values), reinterpret_cast<float*>(values), count);
  } else {
#ifdef OPSERVE_F16
    half_activation_(reinterpret_cast<float16_t*>(values), reinterpret_cast<float16_t*>(values), count);
#endif
  }
}

void Results::store_strips(void* accumulators, ptrdiff_t columns, Span output_channels, char* to) const {
  auto* const own = static_cast<char*>(accumulators);
  if (in_halves_ && itemsize_ == 2) {
    if (!activation_.is_clamp()) {
      const size_t whole_vectors = round_up(output_channels.count, kLanesOf<Half>);
      for (ptrdiff_t column = 0; column < columns; ++column) activate(own + column * kStripBytes, whole_vectors);
    }
    return copy_(own, {kStripBytes, itemsize_}, to, {target_.column, target_.channel}, columns, output_channels.count);
  }
  if (in_halves_) {
    for (ptrdiff_t column = 0; column < columns; ++column)
      widen_in_place(own + column * kStripBytes, output_channels.count);
  }
  const float* factors = factors_from(output_channels.first);
  if (target_.channel == itemsize_) return finish({own, columns, output_channels.count, factors, to, target_.column});
  finish({own, columns, output_channels.count, factors, own, kStripBytes});
  copy_(own, {kStripBytes, itemsize_}, to, {target_.column, target_.channel}, columns, output_channels.count);
}

void Results::store_row(void* accumulators, ptrdiff_t columns, ptrdiff_t output_channel, char* to) const {
  float factors[kStrip];
  if (!factors_.empty()) std::fill_n(factors, kStrip, *factors_from(output_channel));
  auto* const own = static_cast<char*>(accumulators);
  if (in_halves_ && itemsize_ == 2) {
    if (!activation_.is_clamp()) activate(own, columns);
    return copy_(own, {0, itemsize_}, to, {0, target_.column}, 1, columns);
  }
  if (in_halves_) widen_in_place(own, columns);
  char* const narrowed = target_.column == itemsize_ ? to : own;
  const ptrdiff_t whole = columns / kStrip, pitch = kStrip * itemsize_;
  finish({own, whole, kStrip, factors, narrowed, pitch});
  finish({own + whole * kStripBytes, 1, columns % kStrip, factors, narrowed + whole * pitch, 0});
  if (narrowed == own) copy_(own, {0, itemsize_}, to, {0, target_.column}, 1, columns);
}

void Results::finish(const Lines& lines) const {
  if (scales_first_) scale(lines);
  if (!activation_.is_clamp()) {
    const bool joined = lines.count == kStrip;
    for (ptrdiff_t line = 0; line < (joined ? 1 : lines.lines); ++line) {
      auto* values = reinterpret_cast<float*>(lines.accumulators + line * kStripBytes);
      activation_(values, values, joined ? lines.lines * kStrip : round_up(lines.count, kLanes));
    }
  }
  if (itemsize_ < 4 || lines.to != lines.accumulators) (this->*narrow_)(lines);
}

void Results::scale(const Lines& lines) const {
  for (ptrdiff_t line = 0; line < lines.lines; ++line) {
    for (ptrdiff_t i = 0; i < lines.count; i += kLanes) {
      char* at = lines.accumulators + line * kStripBytes + 4 * i;
      store(at, clamp(to_f32(load<I32>(at)) * load<F32>(lines.factors + i), splat(low()), splat(high())));
    }
  }
}

template <class T, bool kScales, bool kClamps>
void Results::narrow(const Lines& given) const {
  constexpr ptrdiff_t kStep = sizeof(T) == 1 ? kQuad : kLanes;
  char *const accumulators = given.accumulators, *const to = given.to;
  const ptrdiff_t lines = given.lines, count = given.count, pitch = given.pitch;
  const float* factors = given.factors;
  // No 8-bit result lies past these bounds, so within them nothing is NaN or too large to convert.
  const F32 least = splat(std::clamp(low(), -512.f, 512.f)), most = splat(std::clamp(high(), -512.f, 512.f));
  const F32 divisor = splat(divisor_);
  const int offset = offset_;
  const auto convert = [&](const char* from, const float* by, char* place) OPSERVE_LAMBDA {
    if constexpr (sizeof(T) == 4) {
      store(place, load<F32>(from));
    } else if constexpr (sizeof(T) == 2) {
      store_f32(reinterpret_cast<Half*>(place), load<F32>(from));
    } else {
      const auto rounded = quad([&](int i) OPSERVE_LAMBDA {
        if constexpr (!kScales)
          return to_small_integer<Rounding::kNearestEven>(load<F32>(from + i * kVectorBytes) / divisor);
        const F32 scaled = to_f32(load<I32>(from + i * kVectorBytes)) * load<F32>(by + i * kLanes);
        if constexpr (!kClamps) return to_small_integer<Rounding::kNearestEven>(scaled);
        return to_nearest_integer(min_number(max_number(scaled, least), most));
      });
      store_integers(reinterpret_cast<T*>(place), rounded, offset);
    }
  };
  const ptrdiff_t whole = count / kStep * kStep, rest = (count - whole) * sizeof(T);
  // A line may run over into later ones if they follow at once, or into the room of its own strip.
  const ptrdiff_t running_over = pitch == count * ptrdiff_t{sizeof(T)} && count ? lines - (kStep + count - 1) / count
                                 : to == accumulators && pitch == kStripBytes   ? lines
                                                                                : 0;
  if (count == kStrip && sizeof(T) == 1) {  // The usual case, with the factors in registers.
    F32 own[kStrip / kLanes];
    if constexpr (kScales)
      unrolled<kStrip / kLanes>([&](size_t i) OPSERVE_LAMBDA { own[i] = load<F32>(factors + i * kLanes); });
    for (ptrdiff_t line = 0; line < lines; ++line) {
      unrolled<kStrip / kStep>([&](ptrdiff_t i) OPSERVE_LAMBDA {
        convert(accumulators + line * kStripBytes + 4 * i * kStep, reinterpret_cast<const float*>(own) + i * kStep,
                to + line * pitch + i * kStep);
      });
    }
    return;
  }
  for (ptrdiff_t line = 0; line < lines; ++line) {
    const char* from = accumulators + line * kStripBytes;
    char* place = to + line * pitch;
    const ptrdiff_t end = line < running_over ? count : whole;
    for (ptrdiff_t i = 0; i < end; i += kStep) convert(from + 4 * i, factors + i, place + i * sizeof(T));
    if (end < count) {
      char last[kStep * sizeof(T)];
      convert(from + 4 * whole, factors + whole, last);
      std::memcpy(place + whole * sizeof(T), last, rest);
    }
  }
}

}  // namespace opserve
