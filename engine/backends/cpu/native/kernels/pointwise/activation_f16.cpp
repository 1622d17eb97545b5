#include "kernels/pointwise/activation_f16.hpp"

#include <cmath>

namespace opserve {
namespace {

OPSERVE_INLINE F16 constant(float value) { return splat(float16_t(value)); }

// The share of a distribution that lies past t ≥ 0, as a quadratic on each of 16 pieces. The upper byte of an F16 names
// a quarter of an octave, so it picks the piece, and no division or exponential is needed. The first piece reaches
// down to 0, and the last stands for all that lies beyond, where the share is taken for 0.
class Tail {
 public:
  Tail(double (*share)(double), float last_piece) : last_piece_(last_piece) {
    first_ = (bits_as<uint16_t>(last_piece_) >> 8) - (kPieces - 1);
    for (int piece = 0; piece < kPieces - 1; ++piece) {
      const auto start = [&](int i) { return double(bits_as<float16_t>(uint16_t((first_ + i) << 8))); };
      const double low = piece ? start(piece) : 0, high = start(piece + 1);
      // Near Chebyshev's points, but the first piece is exact at 0.
      const double x0 = piece ? low + 0.067 * (high - low) : 0, x1 = (low + high) / 2, x2 = high - 0.067 * (high - low);
      const double slope = (share(x1) - share(x0)) / (x1 - x0);
      // Each coefficient makes up for the rounding of those above it.
      const double square = set(2, piece, ((share(x2) - share(x1)) / (x2 - x1) - slope) / (x2 - x0));
      const double linear = set(1, piece, slope - square * (x0 + x1));
      set(0, piece, share(x0) - x0 * (linear + square * x0));
    }
  }

  // Calls f(x, t, share past t) for each vector, where t is |x| or the start of the last piece.
  template <class F>
  OPSERVE_INLINE void map(const float16_t* in, float16_t* out, size_t count, const F& f) const {
    const uint8x16x2_t constants = vld1q_u8_x2(bytes_[0]), linears = vld1q_u8_x2(bytes_[1]),
                       squares = vld1q_u8_x2(bytes_[2]);
    const Bytes first = splat(first_), halves = bits_as<Bytes>(splat(uint16_t{kPieces << 8}));
    const F16 last_piece = splat(last_piece_);
    map_floats(
        out, count,
        [&](F16 x) OPSERVE_LAMBDA {
          const F16 t = minimum(absolute(x), last_piece);
          const Bytes index = vqsubq_u8(vtrn2q_u8(bits_as<Bytes>(t), bits_as<Bytes>(t)), first) + halves;
          const auto entry = [&](const uint8x16x2_t& table)
                                 OPSERVE_LAMBDA { return bits_as<F16>(vqtbl2q_u8(table, index)); };
          return f(x, t, multiply_add(multiply_add(entry(squares), t, entry(linears)), t, entry(constants)));
        },
        in);
  }

 private:
  static constexpr int kPieces = 16;

  // Returns the coefficient as it is rounded.
  double set(int power, int piece, double coefficient) {
    const auto rounded = float16_t(coefficient);
    bytes_[power][piece] = bits_as<uint16_t>(rounded) & 0xFF,
    bytes_[power][kPieces + piece] = bits_as<uint16_t>(rounded) >> 8;
    return rounded;
  }

  float16_t last_piece_;
  uint8_t first_;
  uint8_t bytes_[3][2 * kPieces] = {};  // For each power of t, the lower bytes of its coefficients and then the upper.
};

const Tail kLogisticTail([](double t) { return 1 / (1 + std::exp(t)); }, 10);
const Tail kNormalTail([](double t) { return std::erfc(t / std::sqrt(2)) / 2; }, 5);

void logistic(const float16_t* in, float16_t* out, size_t count, float, float) {
  kLogisticTail.map(in, out, count, [](F16 x, F16, F16 share) OPSERVE_LAMBDA {
    return F16(vbslq_f16(vcgtzq_f16(x), constant(1) - share, share));
  });
}

// x times the distribution's share below x.
template <const Tail& kTail>
void gated(const float16_t* in, float16_t* out, size_t count, float, float) {
  kTail.map(in, out, count,
            [](F16 x, F16 t, F16 share) OPSERVE_LAMBDA { return F16(vfmsq_f16(at_least(x, F16{}), t, share)); });
}

template <F16 kFunction(F16 x, F16 a, F16 b)>
void loop(const float16_t* in, float16_t* out, size_t count, float a, float b) {
  map_floats(
      out, count, [a = constant(a), b = constant(b)](F16 x) OPSERVE_LAMBDA { return kFunction(x, a, b); }, in);
}

OPSERVE_INLINE F16 bounded(F16 x, F16 low, F16 high) { return clamp(x, low, high); }
OPSERVE_INLINE F16 floored(F16 x, F16 low, F16) { return at_least(x, low); }
OPSERVE_INLINE F16 leaky_relu(F16 x, F16 a, F16) { return vbslq_f16(vcgtzq_f16(x), x, a * x); }
OPSERVE_INLINE F16 magnitude(F16 x, F16, F16) { return absolute(x); }
OPSERVE_INLINE F16 linear(F16 x, F16 a, F16 b) { return multiply_add(a, x, b); }
OPSERVE_INLINE F16 hard_sigmoid(F16 x, F16 a, F16 b) { return clamp(multiply_add(a, x, b), F16{}, constant(1)); }
OPSERVE_INLINE F16 hard_swish(F16 x, F16, F16) { return x * hard_sigmoid(x, constant(1.f / 6), constant(0.5f)); }

bool is_normal_f16(float number) { return number == 0 || (std::abs(number) >= 0x1p-14f && std::abs(number) <= 65504); }

HalfActivation::Loop find_loop(const std::string& function, float a, float b) {
  if (function == "CLAMP") return b == kInfinity ? loop<floored> : loop<bounded>;
  if (!is_normal_f16(a) || !is_normal_f16(b) || (function == "SWISH" && a != 1)) return nullptr;
  const std::map<std::string, HalfActivation::Loop> loops = {
      {"LEAKY_RELU", loop<leaky_relu>},
      {"ABS", loop<magnitude>},
      {"LINEAR", loop<linear>},
      {"HARD_SWISH", loop<hard_swish>},
      {"HARD_SIGMOID", loop<hard_sigmoid>},
      {"LOGISTIC", logistic},
      {"SWISH", gated<kLogisticTail>},
      {"GELU", gated<kNormalTail>},
  };
  return loops.count(function) ? loops.at(function) : nullptr;
}

}  // namespace

HalfActivation::HalfActivation(const Arguments& arguments, const std::string& name)
    : wide_(arguments, name), a_(arguments.real(name + "_a")), b_(arguments.real(name + "_b")) {
  loop_ = find_loop(arguments.text(name), a_, b_);
}

void HalfActivation::through_f32(const float16_t* in, float16_t* out, size_t count) const {
  alignas(kCacheLine) float real[kTile];
  for_each_run(0, count, kTile, [&](size_t, size_t first, size_t length) {
    widen_halves(reinterpret_cast<const Half*>(in) + first, real, length);
    wide_(real, real, length);
    round_to_halves(real, reinterpret_cast<Half*>(out) + first, length);
  });
}

}  // namespace opserve
