// Passes real values through a chain of stages, a tile at a time.
// Buffers: target, and the operands.
#pragma once

#include <optional>

#include "kernels/common/real_values.hpp"
#include "kernels/pointwise/broadcast.hpp"

namespace opserve {

template <class Real>
using Combine = void (*)(const Real* in, const Real* const* operands, Real* out, size_t count);

// With kUniform, each operand is one value for all the elements.
template <class Real, bool kUniform, auto kFunction, size_t... kOperand>
void combine(const Real* in, const Real* const* operands, Real* out, size_t count) {
  if constexpr (kUniform) {
    const Vec<Real> values[] = {splat(load<Real>(operands[kOperand]))...};
    map_floats(
        out, count, [&](Vec<Real> x) OPSERVE_LAMBDA { return kFunction(x, values[kOperand]...); }, in);
  } else {
    map_floats(
        out, count, [](auto... x) OPSERVE_LAMBDA { return kFunction(x...); }, in, operands[kOperand]...);
  }
}

// The combinations that are the same in F32 and F16.
template <class Real>
struct Arithmetic {
  using V = Vec<Real>;

  static OPSERVE_INLINE V add(V a, V b) { return a + b; }
  static OPSERVE_INLINE V subtract(V a, V b) { return a - b; }
  static OPSERVE_INLINE V multiply(V a, V b) { return a * b; }
  static OPSERVE_INLINE V divide(V a, V b) { return a / b; }
  static OPSERVE_INLINE V least(V a, V b) { return minimum(a, b); }
  static OPSERVE_INLINE V greatest(V a, V b) { return maximum(a, b); }
  static OPSERVE_INLINE V distance(V a, V b) { return absolute(a - b); }
  static OPSERVE_INLINE V prelu(V a, V b) { return a > V{} ? a : a * b; }

  template <bool kUniform>
  static Combine<Real> combination(const std::string& name) {
    static const std::map<std::string, Combine<Real>> by_name = {
        {"ADD", combine<Real, kUniform, add, 0>},           {"SUB", combine<Real, kUniform, subtract, 0>},
        {"MUL", combine<Real, kUniform, multiply, 0>},      {"DIV", combine<Real, kUniform, divide, 0>},
        {"MIN", combine<Real, kUniform, least, 0>},         {"MAX", combine<Real, kUniform, greatest, 0>},
        {"ABS_DIFF", combine<Real, kUniform, distance, 0>}, {"PRELU", combine<Real, kUniform, prelu, 0>},
    };
    return by_name.at(name);
  }
};

// Real values in long runs are read where they lie, if the operands after the first all run along with it, or all stand
// still.
enum class Reading { kStaged, kRuns, kUniform };

inline Reading reading_of(const Arguments& arguments, const std::string& real) {
  if (arguments.integers("counts").back() < 256 || arguments.text("output_dtype") != real) return Reading::kStaged;
  size_t inputs = 0, still = 0;
  for (std::string name; arguments.has((name = "input" + std::to_string(inputs)) + "_strides"); ++inputs) {
    still += !arguments.integers(name + "_strides").back();
    if (arguments.text(name + "_dtype") != real || still > inputs) return Reading::kStaged;
  }
  return !still ? Reading::kRuns : still + 1 == inputs ? Reading::kUniform : Reading::kStaged;
}

// `Stages` has the type Real that they compute in, the class of their Activation, and their
// combination<kUniform>(name). Only F32 stages take operands of other types.
template <class Stages>
class Pointwise final : public Launch {
  using Real = typename Stages::Real;
  static constexpr bool kConverts = std::is_same_v<Real, float>;

 public:
  explicit Pointwise(const Arguments& arguments)
      : reading_(reading_of(arguments, kConverts ? dtype_name<float>() : dtype_name<Half>())),
        tiling_(arguments, reading_ != Reading::kStaged),
        writer_(kConverts ? make_writer(arguments) : nullptr) {
    for (std::string name; arguments.has((name = "input" + std::to_string(inputs_.size())) + "_strides");) {
      inputs_.push_back({Operand(tiling_, arguments.integers(name + "_strides")),
                         kConverts ? make_reader(arguments, name) : nullptr});
    }
    if (inputs_.size() > kMostInputs) throw std::invalid_argument("too many operands");
    for (std::string name; arguments.has(name = "stage" + std::to_string(stages_.size()));) {
      Stage& stage = stages_.emplace_back();
      if (arguments.has(name + "_a")) {
        stage.activation.emplace(arguments, name);
      } else {
        stage.combine = (reading_ == Reading::kUniform ? Stages::template combination<true>
                                                       : Stages::template combination<false>)(arguments.text(name));
        stage.operands = arguments.text(name) == "STANDARDIZE" ? 3 : 1;
      }
    }
  }

  void run(void* const* buffers, Workers& workers) const override {
    tiling_.share_out(workers, [&](size_t begin, size_t end) {
      Staged<Real> staged[kMostInputs];
      tiling_.for_each_tile(begin, end, [&](const Tiling::Tile& tile) { run_tile(buffers, tile, staged); });
    });
  }

 private:
  static constexpr size_t kMostInputs = 5;

  struct Input {
    Operand operand;
    std::unique_ptr<Reader> reader;
  };
  struct Stage {
    std::optional<typename Stages::Activation> activation;
    Combine<Real> combine = nullptr;
    size_t operands = 0;
  };

  void run_tile(void* const* buffers, const Tiling::Tile& tile, Staged<Real>* staged) const {
    const Real* operands[kMostInputs] = {};
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const Input& input = inputs_[i];
      const auto read = [&](size_t at, size_t count, Real* real) -> const Real* {
        if (!input.reader) return static_cast<const Real*>(buffers[i + 1]) + at;
        if constexpr (kConverts) input.reader->read(buffers[i + 1], nullptr, at, count, real);
        return real;
      };
      operands[i] = reading_ == Reading::kStaged ? input.operand.fetch(tile, staged[i], read)
                                                 : read(input.operand.offset_of(tile), tile.count, nullptr);
    }
    alignas(64) Real real[Tiling::kSize];
    Real* const out = writer_ ? real : static_cast<Real*>(buffers[0]) + tile.first;
    const Real *values = operands[0], *const *next = operands + 1;
    for (const Stage& stage : stages_) {
      if (stage.activation) {
        (*stage.activation)(values, out, tile.count);
      } else {
        stage.combine(values, next, out, tile.count);
        next += stage.operands;
      }
      values = out;
    }
    if constexpr (kConverts) {
      if (writer_) return writer_->write(buffers[0], nullptr, tile.first, tile.count, values);
    }
    if (values != out)
      std::memcpy(static_cast<void*>(out), static_cast<const void*>(values), tile.count * sizeof(Real));
  }

  Reading reading_;
  Tiling tiling_;
  std::vector<Input> inputs_;
  std::vector<Stage> stages_;
  std::unique_ptr<Writer> writer_;
};

}  // namespace opserve
