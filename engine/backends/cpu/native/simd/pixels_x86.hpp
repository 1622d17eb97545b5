// The vocabulary for images on AVX2 and AVX-512.
#pragma once

#ifdef __AVX512F__
#define OPSERVE_X86(name) _mm512_##name
#else
#define OPSERVE_X86(name) _mm256_##name
#endif

namespace opserve::simd {

using Register = Vec<long long>;
using HalfRegister = Vec<long long, kVectorBytes / 16>;

OPSERVE_INLINE Words load_widened(const uint8_t* from) { return OPSERVE_X86(cvtepu8_epi16)(load<HalfRegister>(from)); }
OPSERVE_INLINE I32 load_widened(const int16_t* from) { return OPSERVE_X86(cvtepi16_epi32)(load<HalfRegister>(from)); }
OPSERVE_INLINE F32 load_f32(const uint8_t* from) {
  const __m128i bytes = kLanes == 16 ? load<__m128i>(from) : _mm_cvtsi64_si128(load<int64_t>(from));
  return to_f32(OPSERVE_X86(cvtepu8_epi32)(bytes));
}

OPSERVE_INLINE Bytes shuffle_in_blocks(Bytes bytes, Bytes lanes) { return OPSERVE_X86(shuffle_epi8)(bytes, lanes); }

// A pack fills each block with half a block from either operand.
OPSERVE_INLINE Register in_order(Register packed) {
  return shuffle(packed, make_lanes<Register>([](size_t i) { return i % kBlocks * 2 + i / kBlocks; }));
}
OPSERVE_INLINE Bytes narrow(Words low, Words high) { return in_order(OPSERVE_X86(packus_epi16)(low, high)); }
OPSERVE_INLINE Words narrow(I32 low, I32 high) { return in_order(OPSERVE_X86(packs_epi32)(low, high)); }
OPSERVE_INLINE Bytes narrow_alternating(Words even, Words odd) {
  constexpr Bytes kAlternate = make_lanes<Bytes>([](size_t i) { return i % 16 / 2 + i % 2 * 8; });
  return shuffle_in_blocks(OPSERVE_X86(packus_epi16)(even, odd), kAlternate);
}

OPSERVE_INLINE Words multiply_rounded(Words a, Words b) { return OPSERVE_X86(mulhrs_epi16)(a, b); }
OPSERVE_INLINE UWords multiply_high(UWords a, UWords b) { return OPSERVE_X86(mulhi_epu16)(a, b); }
OPSERVE_INLINE Bytes subtract_saturated(Bytes a, Bytes b) { return OPSERVE_X86(subs_epu8)(a, b); }

// Unpacking takes the first or the second half of each block. This undoes that.
OPSERVE_INLINE Pair<Register> in_order(Register firsts, Register seconds) {
  constexpr auto kLow = make_lanes<Register>([](size_t i) { return i / 4 * 2 + i % 2 + i / 2 % 2 * 2 * kBlocks; });
  return {shuffle(firsts, seconds, kLow), shuffle(firsts, seconds, kLow + kBlocks)};
}

class WideSums {
 public:
  OPSERVE_INLINE explicit WideSums(int32_t start = 0) : firsts_(splat(start)), seconds_(firsts_) {}

  // Adds a·weights[0] + b·weights[1].
  OPSERVE_INLINE void add(Words a, Words b, const int16_t* weights) {
    const I32 both = splat(load<int32_t>(weights));
    firsts_ += I32(OPSERVE_X86(madd_epi16)(OPSERVE_X86(unpacklo_epi16)(a, b), both));
    seconds_ += I32(OPSERVE_X86(madd_epi16)(OPSERVE_X86(unpackhi_epi16)(a, b), both));
  }

  OPSERVE_INLINE Pair<I32> total() const { return bits_as<Pair<I32>>(in_order(firsts_, seconds_)); }

 private:
  I32 firsts_, seconds_;
};

// Transposes three vectors as a matrix of blocks with kColumns columns.
template <size_t kColumns>
OPSERVE_INLINE Pixels<3> transpose_blocks(const Pixels<3>& in) {
  Pixels<3> out;
  unrolled<3>([&](auto index) OPSERVE_LAMBDA {
    constexpr size_t kRows = 3 * kBlocks / kColumns, kFirst = decltype(index)::value * kBlocks;
    constexpr auto kSource = make_lanes<Register>(
        [](size_t i) { return ((kFirst + i / 2) % kRows * kColumns + (kFirst + i / 2) / kRows) * 2 + i % 2; });
    constexpr long long kEach = 2 * kBlocks;
    constexpr auto kLane = make_lanes<Register>([](size_t i) { return i; });
    if constexpr (kBlocks == 2) {
      out[index] = shuffle(Register(in[kSource[0] / kEach]), Register(in[kSource[2] / kEach]),
                           kSource % kEach + kLane / 2 * kEach);
    } else {
      const Register early = shuffle(Register(in[0]), Register(in[1]), kSource);
      out[index] = shuffle(early, Register(in[2]), kSource < 2 * kEach ? kLane : kSource - kEach);
    }
  });
  return out;
}

// Takes lane l of each block from in[(l·kFactor + kShift) % 3]. As 16 % 3 is 1, a channel's bytes never share a lane.
template <int kFactor, int kShift>
OPSERVE_INLINE Bytes blend_thirds(const Pixels<3>& in) {
  constexpr Bytes kWhich = make_lanes<Bytes>([](size_t i) { return (i % 16 * kFactor + kShift) % 3; });
  return in[0] ^ ((in[0] ^ in[1]) & Bytes(kWhich == 1)) ^ ((in[0] ^ in[2]) & Bytes(kWhich == 2));
}

template <size_t K>
OPSERVE_INLINE Pixels<K> load_pixels(const uint8_t* from) {
  const auto unzip = [](Bytes a, Bytes b) OPSERVE_LAMBDA {
    return Pixels<2>{narrow(Words(a) & 0xFF, Words(b) & 0xFF), narrow(Words(UWords(a) >> 8), Words(UWords(b) >> 8))};
  };
  Pixels<K> in;
  unrolled<K>([&](auto i) OPSERVE_LAMBDA { in[i] = load<Bytes>(from + i * kVectorBytes); });
  if constexpr (K == 2) return unzip(in[0], in[1]);
  if constexpr (K == 3) {
    const Pixels<3> blocks = transpose_blocks<3>(in);
    unrolled<3>([&](auto channel) OPSERVE_LAMBDA {
      constexpr int kChannel = decltype(channel)::value;
      constexpr Bytes kLanesOfPixels = make_lanes<Bytes>([](size_t i) { return (3 * i + kChannel) % 16; });
      in[channel] = shuffle_in_blocks(blend_thirds<2, kChannel>(blocks), kLanesOfPixels);
    });
  }
  if constexpr (K == 4) {
    const auto low = unzip(in[0], in[1]), high = unzip(in[2], in[3]);
    const auto even = unzip(low[0], high[0]), odd = unzip(low[1], high[1]);
    return {even[0], odd[0], even[1], odd[1]};
  }
  return in;
}

template <size_t K>
OPSERVE_INLINE void store_pixels(uint8_t* to, Pixels<K> out) {
  const auto zip = [](Bytes a, Bytes b) OPSERVE_LAMBDA {
    const auto both = in_order(OPSERVE_X86(unpacklo_epi8)(a, b), OPSERVE_X86(unpackhi_epi8)(a, b));
    return Pixels<2>{both[0], both[1]};
  };
  if constexpr (K == 2) out = zip(out[0], out[1]);
  if constexpr (K == 3) {
    unrolled<3>([&](auto channel) OPSERVE_LAMBDA {
      // 11 undoes a factor of 3, modulo 16.
      constexpr Bytes kPixels =
          make_lanes<Bytes>([](size_t i) { return (i + 16 - decltype(channel)::value) * 11 % 16; });
      out[channel] = shuffle_in_blocks(out[channel], kPixels);
    });
    out = transpose_blocks<kBlocks>({blend_thirds<1, 0>(out), blend_thirds<1, 1>(out), blend_thirds<1, 2>(out)});
  }
  if constexpr (K == 4) {
    const auto even = zip(out[0], out[2]), odd = zip(out[1], out[3]);
    const auto low = zip(even[0], odd[0]), high = zip(even[1], odd[1]);
    out = {low[0], low[1], high[0], high[1]};
  }
  unrolled<K>([&](auto i) OPSERVE_LAMBDA { store(to + i * kVectorBytes, out[i]); });
}

constexpr size_t kBitsPerLane = 1;

#ifdef __AVX512F__
OPSERVE_INLINE Bytes load_blocks(const uint8_t* row, const uint32_t* starts) {
  __m512i blocks = _mm512_castsi128_si512(load<__m128i>(row + starts[0]));
  blocks = _mm512_inserti32x4(blocks, load<__m128i>(row + starts[1]), 1);
  blocks = _mm512_inserti32x4(blocks, load<__m128i>(row + starts[2]), 2);
  return _mm512_inserti32x4(blocks, load<__m128i>(row + starts[3]), 3);
}
OPSERVE_INLINE U32 gather(const void* base, I32 offsets) {
  return _mm512_mask_i32gather_epi32(Register{}, 0xFFFF, offsets, base, 1);
}
OPSERVE_INLINE I32 round_down(F32 x) { return _mm512_cvt_roundps_epi32(x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC); }
OPSERVE_INLINE uint64_t lane_bits(Bytes mask) { return _mm512_movepi8_mask(mask); }
#else
OPSERVE_INLINE Bytes load_blocks(const uint8_t* row, const uint32_t* starts) {
  return _mm256_set_m128i(load<__m128i>(row + starts[1]), load<__m128i>(row + starts[0]));
}
OPSERVE_INLINE U32 gather(const void* base, I32 offsets) {
  return _mm256_i32gather_epi32(static_cast<const int*>(base), offsets, 1);
}
OPSERVE_INLINE I32 round_down(F32 x) { return _mm256_cvttps_epi32(_mm256_floor_ps(x)); }
OPSERVE_INLINE uint64_t lane_bits(Bytes mask) { return uint32_t(_mm256_movemask_epi8(mask)); }
#endif

OPSERVE_INLINE Bytes pick(Bytes so_far, const uint8_t* row, const uint32_t* starts, Bytes lanes) {
  return so_far | shuffle_in_blocks(load_blocks(row, starts), lanes);
}

}  // namespace opserve::simd
