// Passes real values through a chain of stages, a tile at a time.
// Buffers: target, and the operands.
#include <optional>

#include "kernels/common/functions.hpp"
#include "kernels/common/real_values.hpp"
#include "kernels/pointwise/activation.hpp"
#include "kernels/pointwise/broadcast.hpp"

namespace opserve {
namespace {

using Combine = void (*)(const float* in, const float* const* operands, float* out, size_t count);

// With kUniform, each operand is one value for all the elements.
template <bool kUniform, auto kFunction, size_t... kOperand>
void combine(const float* in, const float* const* operands, float* out, size_t count) {
  if constexpr (kUniform) {
    const F32 values[] = {splat(load<float>(operands[kOperand]))...};
    map_floats(
        out, count, [&](F32 x) OPSERVE_LAMBDA { return kFunction(x, values[kOperand]...); }, in);
  } else {
    map_floats(
        out, count, [](auto... x) OPSERVE_LAMBDA { return kFunction(x...); }, in, operands[kOperand]...);
  }
}

OPSERVE_INLINE F32 standardize(F32 x, F32 mean, F32 scale, F32 shift) { return multiply_add(x - mean, scale, shift); }
OPSERVE_INLINE F32 add(F32 a, F32 b) { return a + b; }
OPSERVE_INLINE F32 subtract(F32 a, F32 b) { return a - b; }
OPSERVE_INLINE F32 multiply(F32 a, F32 b) { return a * b; }
OPSERVE_INLINE F32 divide(F32 a, F32 b) { return a / b; }
OPSERVE_INLINE F32 distance(F32 a, F32 b) { return absolute(a - b); }
OPSERVE_INLINE F32 prelu(F32 a, F32 b) { return a > 0 ? a : a * b; }

template <bool kUniform>
const std::map<std::string, Combine> kCombinations = {
    {"ADD", combine<kUniform, add, 0>},
    {"SUB", combine<kUniform, subtract, 0>},
    {"MUL", combine<kUniform, multiply, 0>},
    {"DIV", combine<kUniform, divide, 0>},
    {"MIN", combine<kUniform, minimum, 0>},
    {"MAX", combine<kUniform, maximum, 0>},
    {"POWER", combine<kUniform, Functions<kFusedMultiplyAdd>::power, 0>},
    {"ABS_DIFF", combine<kUniform, distance, 0>},
    {"PRELU", combine<kUniform, prelu, 0>},
    {"STANDARDIZE", combine<kUniform, standardize, 0, 1, 2>},
};

// F32 in long runs is read where it lies, if the operands after the first all run along with it, or all stand still.
enum class Reading { kStaged, kRuns, kUniform };

Reading reading_of(const Arguments& arguments) {
  if (arguments.integers("counts").back() < 256 || arguments.text("output_dtype") != dtype_name<float>())
    return Reading::kStaged;
  size_t inputs = 0, still = 0;
  for (std::string name; arguments.has((name = "input" + std::to_string(inputs)) + "_strides"); ++inputs) {
    still += !arguments.integers(name + "_strides").back();
    if (arguments.text(name + "_dtype") != dtype_name<float>() || still > inputs) return Reading::kStaged;
  }
  return !still ? Reading::kRuns : still + 1 == inputs ? Reading::kUniform : Reading::kStaged;
}

class Pointwise final : public Launch {
 public:
  explicit Pointwise(const Arguments& arguments)
      : reading_(reading_of(arguments)),
        tiling_(arguments, reading_ != Reading::kStaged),
        writer_(make_writer(arguments)) {
    for (std::string name; arguments.has((name = "input" + std::to_string(inputs_.size())) + "_strides");) {
      inputs_.push_back({Operand(tiling_, arguments.integers(name + "_strides")), make_reader(arguments, name)});
    }
    if (inputs_.size() > kMostInputs) throw std::invalid_argument("too many operands");
    for (std::string name; arguments.has(name = "stage" + std::to_string(stages_.size()));) {
      Stage& stage = stages_.emplace_back();
      if (arguments.has(name + "_a")) {
        stage.activation.emplace(arguments, name);
      } else {
        stage.combine =
            (reading_ == Reading::kUniform ? kCombinations<true> : kCombinations<false>).at(arguments.text(name));
        stage.operands = arguments.text(name) == "STANDARDIZE" ? 3 : 1;
      }
    }
  }

  void run(void* const* buffers, Workers& workers) const override {
    tiling_.share_out(workers, [&](size_t begin, size_t end) {
      Staged<float> staged[kMostInputs];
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
    std::optional<Activation> activation;
    Combine combine = nullptr;
    size_t operands = 0;
  };

  void run_tile(void* const* buffers, const Tiling::Tile& tile, Staged<float>* staged) const {
    const float* operands[kMostInputs] = {};
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const Input& input = inputs_[i];
      const auto read = [&](size_t at, size_t count, float* real) -> const float* {
        if (!input.reader) return static_cast<const float*>(buffers[i + 1]) + at;
        input.reader->read(buffers[i + 1], nullptr, at, count, real);
        return real;
      };
      operands[i] = reading_ == Reading::kStaged ? input.operand.fetch(tile, staged[i], read)
                                                 : read(input.operand.offset_of(tile), tile.count, nullptr);
    }
    alignas(64) float real[Tiling::kSize];
    float* const out = writer_ ? real : static_cast<float*>(buffers[0]) + tile.first;
    const float *values = operands[0], *const *next = operands + 1;
    for (const Stage& stage : stages_) {
      if (stage.activation) {
        (*stage.activation)(values, out, tile.count);
      } else {
        stage.combine(values, next, out, tile.count);
        next += stage.operands;
      }
      values = out;
    }
    if (writer_) return writer_->write(buffers[0], nullptr, tile.first, tile.count, values);
    if (values != out)
      std::memcpy(static_cast<void*>(out), static_cast<const void*>(values), tile.count * sizeof(float));
  }

  Reading reading_;
  Tiling tiling_;
  std::vector<Input> inputs_;
  std::vector<Stage> stages_;
  std::unique_ptr<Writer> writer_;
};

const Kernel kPointwise("pointwise", make_launch<Pointwise>);

}  // namespace
}  // namespace opserve
