// The vocabulary for images on NEON.
#pragma once

namespace opserve::simd {

OPSERVE_INLINE Words load_widened(const uint8_t* from) { return vmovl_u8(vld1_u8(from)); }
OPSERVE_INLINE I32 load_widened(const int16_t* from) { return vmovl_s16(load<int16x4_t>(from)); }
OPSERVE_INLINE F32 load_f32(const uint8_t* from) {
  constexpr Bytes kSpread = make_lanes<Bytes>([](size_t i) { return i % 4 ? kNoLane : i / 4; });
  return vcvtq_f32_u32(vqtbl1q_u8(Bytes(splat(load<uint32_t>(from))), kSpread));
}

OPSERVE_INLINE Bytes narrow(Words low, Words high) { return vqmovun_high_s16(vqmovun_s16(low), high); }
OPSERVE_INLINE Words narrow(I32 low, I32 high) { return vqmovn_high_s32(vqmovn_s32(low), high); }
OPSERVE_INLINE Bytes narrow_alternating(Words even, Words odd) {
  return vqtbl1q_u8(narrow(even, odd), make_lanes<Bytes>([](size_t i) { return i / 2 + i % 2 * 8; }));
}

OPSERVE_INLINE Words multiply_rounded(Words a, Words b) { return vqrdmulhq_s16(a, b); }
OPSERVE_INLINE UWords multiply_high(UWords a, UWords b) {
  return vuzp2q_u16(vmull_u16(vget_low_u16(a), vget_low_u16(b)), vmull_high_u16(a, b));
}
OPSERVE_INLINE Bytes subtract_saturated(Bytes a, Bytes b) { return vqsubq_u8(a, b); }

class WideSums {
 public:
  OPSERVE_INLINE explicit WideSums(int32_t start = 0) : low_(splat(start)), high_(low_) {}

  OPSERVE_INLINE void add(Words a, Words b, const int16_t* weights) {
    const int16x4_t both = vreinterpret_s16_s32(vdup_n_s32(load<int32_t>(weights)));
    low_ = vmlal_lane_s16(vmlal_lane_s16(low_, vget_low_s16(a), both, 0), vget_low_s16(b), both, 1);
    high_ = vmlal_high_lane_s16(vmlal_high_lane_s16(high_, a, both, 0), b, both, 1);
  }

  OPSERVE_INLINE Pair<I32> total() const { return {low_, high_}; }

 private:
  I32 low_, high_;
};

template <size_t K>
OPSERVE_INLINE Pixels<K> load_pixels(const uint8_t* from) {
  return load_channels<K>(from);
}

template <size_t K>
OPSERVE_INLINE void store_pixels(uint8_t* to, const Pixels<K>& out) {
  if constexpr (K == 1) store(to, out[0]);
  if constexpr (K == 2) vst2q_u8(to, (uint8x16x2_t{out[0], out[1]}));
  if constexpr (K == 3) vst3q_u8(to, (uint8x16x3_t{out[0], out[1], out[2]}));
  if constexpr (K == 4) vst4q_u8(to, (uint8x16x4_t{out[0], out[1], out[2], out[3]}));
}

OPSERVE_INLINE Bytes pick(Bytes so_far, const uint8_t* row, const uint32_t* starts, Bytes lanes) {
  return vqtbx1q_u8(so_far, load<Bytes>(row + *starts), lanes);
}

OPSERVE_INLINE U32 gather(const void* base, I32 offsets) {
  const auto at = [&](int lane) { return load<uint32_t>(static_cast<const char*>(base) + uint32_t(offsets[lane])); };
  return U32{at(0), at(1), at(2), at(3)};
}

OPSERVE_INLINE I32 round_down(F32 x) { return vcvtmq_s32_f32(x); }

constexpr size_t kBitsPerLane = 4;
OPSERVE_INLINE uint64_t lane_bits(Bytes mask) { return bits_as<uint64_t>(vshrn_n_u16(mask, 4)); }

}  // namespace opserve::simd
