// The vocabulary for images with no intrinsics. The compiler finds vector instructions for most of these loops.
#pragma once

namespace opserve::simd {

// A vector of the lanes f(0), f(1) and so on.
template <class V, class F>
inline V lane_by_lane(const F& f) {
  std::decay_t<decltype(V{}[0])> lanes[sizeof(V) / sizeof(V{}[0])];
  for (size_t i = 0; i < std::size(lanes); ++i) lanes[i] = f(i);
  return load<V>(lanes);
}

OPSERVE_INLINE Words load_widened(const uint8_t* from) {
  return __builtin_convertvector(load<Vec<uint8_t, kWords>>(from), Words);
}
OPSERVE_INLINE I32 load_widened(const int16_t* from) {
  return __builtin_convertvector(load<Vec<int16_t, kLanes>>(from), I32);
}
OPSERVE_INLINE F32 load_f32(const uint8_t* from) { return load_as<float>(from); }

template <class T, class V>
OPSERVE_INLINE V saturate(V x) {
  return lesser(greater(x, V{} + std::numeric_limits<T>::min()), V{} + std::numeric_limits<T>::max());
}
OPSERVE_INLINE Bytes narrow(Words low, Words high) {
  const Pair<Words> both = {saturate<uint8_t>(low), saturate<uint8_t>(high)};
  return __builtin_convertvector(bits_as<Vec<int16_t, kVectorBytes>>(both), Bytes);
}
OPSERVE_INLINE Words narrow(I32 low, I32 high) {
  const Pair<I32> both = {saturate<int16_t>(low), saturate<int16_t>(high)};
  return __builtin_convertvector(bits_as<Vec<int32_t, kWords>>(both), Words);
}
OPSERVE_INLINE Bytes narrow_alternating(Words even, Words odd) {
  return Bytes(UWords(saturate<uint8_t>(even)) | UWords(saturate<uint8_t>(odd)) << 8);
}

OPSERVE_INLINE UWords multiply_high(UWords a, UWords b) {
  return lane_by_lane<UWords>([&](size_t i) { return uint32_t{a[i]} * b[i] >> 16; });
}
OPSERVE_INLINE Words multiply_rounded(Words a, Words b) {
  const auto high = lane_by_lane<UWords>([&](size_t i) { return a[i] * b[i] >> 16; });
  return Words(high + high + (((UWords(a) * UWords(b) >> 14) + 1) >> 1));
}
OPSERVE_INLINE Bytes subtract_saturated(Bytes a, Bytes b) { return greater(a, b) - b; }

class WideSums {
 public:
  OPSERVE_INLINE explicit WideSums(int32_t start = 0) { sums_.fill(start); }

  OPSERVE_INLINE void add(Words a, Words b, const int16_t* weights) {
    for (size_t i = 0; i < kWords; ++i) sums_[i] += a[i] * weights[0] + b[i] * weights[1];
  }

  OPSERVE_INLINE Pair<I32> total() const { return bits_as<Pair<I32>>(sums_); }

 private:
  std::array<int32_t, kWords> sums_;
};

template <size_t K>
OPSERVE_INLINE Pixels<K> load_pixels(const uint8_t* from) {
  Pixels<K> out;
  for (size_t c = 0; c < K; ++c) out[c] = lane_by_lane<Bytes>([&](size_t i) { return from[i * K + c]; });
  return out;
}

template <size_t K>
OPSERVE_INLINE void store_pixels(uint8_t* to, const Pixels<K>& out) {
  const auto planes = bits_as<std::array<std::array<uint8_t, kVectorBytes>, K>>(out);
  for (size_t i = 0; i < kVectorBytes; ++i) {
    for (size_t c = 0; c < K; ++c) to[i * K + c] = planes[c][i];
  }
}

OPSERVE_INLINE Bytes pick(Bytes so_far, const uint8_t* row, const uint32_t* starts, Bytes lanes) {
  return lanes == kNoLane ? so_far : shuffle(load<Bytes>(row + *starts), lanes);
}

OPSERVE_INLINE U32 gather(const void* base, I32 offsets) {
  return make_lanes<U32>([&](size_t i) { return load<uint32_t>(static_cast<const char*>(base) + offsets[i]); });
}

OPSERVE_INLINE I32 round_down(F32 x) {
  const I32 whole = __builtin_convertvector(x, I32);
  return whole + (to_f32(whole) > x);
}

constexpr size_t kBitsPerLane = 1;
OPSERVE_INLINE uint64_t lane_bits(Bytes mask) {
  const U64 bits = (U64(mask) & 0x0101010101010101) * 0x0102040810204080 >> 56;
  return bits[0] | bits[1] << 8;
}

}  // namespace opserve::simd
