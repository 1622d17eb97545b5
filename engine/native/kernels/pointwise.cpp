// Passes real values through a chain of stages, a tile at a time.
// Buffers: target, and the operands.
#include <optional>

#include "kernels/activation.hpp"
#include "kernels/broadcast.hpp"
#include "kernels/functions.hpp"
#include "kernels/real_values.hpp"

namespace opserve {
namespace {

using Combine = void (*)(const float* in, const float* const* operands, float* out, size_t count);

template <F32 kFunction(F32, F32)>
void combine(const float* in, const float* const* operands, float* out, size_t count) {
  map_floats(
      out, count, [](F32 a, F32 b) OPSERVE_LAMBDA { return kFunction(a, b); }, in, operands[0]);
}

void standardize(const float* in, const float* const* operands, float* out, size_t count) {
  const auto function = [](F32 x, F32 mean, F32 scale, F32 shift) { return multiply_add(x - mean, scale, shift); };
  map_floats(out, count, function, in, operands[0], operands[1], operands[2]);
}

OPSERVE_INLINE F32 add(F32 a, F32 b) { return a + b; }
OPSERVE_INLINE F32 subtract(F32 a, F32 b) { return a - b; }
OPSERVE_INLINE F32 multiply(F32 a, F32 b) { return a * b; }
OPSERVE_INLINE F32 divide(F32 a, F32 b) { return a / b; }
OPSERVE_INLINE F32 distance(F32 a, F32 b) { return absolute(a - b); }
OPSERVE_INLINE F32 prelu(F32 a, F32 b) { return a > 0 ? a : a * b; }

const std::map<std::string, Combine> kCombinations = {
    {"ADD", combine<add>},
    {"SUB", combine<subtract>},
    {"MUL", combine<multiply>},
    {"DIV", combine<divide>},
    {"MIN", combine<minimum>},
    {"MAX", combine<maximum>},
    {"POWER", combine<Functions<kFusedMultiplyAdd>::power>},
    {"ABS_DIFF", combine<distance>},
    {"PRELU", combine<prelu>},
    {"STANDARDIZE", standardize},
};

class Pointwise final : public Step {
 public:
  explicit Pointwise(const Arguments& arguments) : tiling_(arguments), writer_(make_writer(arguments)) {
    for (std::string name; arguments.has((name = "input" + std::to_string(inputs_.size())) + "_strides");) {
      inputs_.push_back({Operand(tiling_, arguments.integers(name + "_strides")), make_reader(arguments, name)});
    }
    if (inputs_.size() > kMostInputs) throw std::invalid_argument("too many operands");
    for (std::string name; arguments.has(name = "stage" + std::to_string(stages_.size()));) {
      Stage& stage = stages_.emplace_back();
      if (arguments.has(name + "_a")) {
        stage.activation.emplace(arguments, name);
      } else {
        stage.combine = kCombinations.at(arguments.text(name));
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
  };

  void run_tile(void* const* buffers, const Tiling::Tile& tile, Staged<float>* staged) const {
    const float* operands[kMostInputs] = {};
    for (size_t i = 0; i < inputs_.size(); ++i) {
      operands[i] =
          inputs_[i].operand.fetch(tile, staged[i], [&](size_t at, size_t count, float* real) -> const float* {
            if (!inputs_[i].reader) return static_cast<const float*>(buffers[i + 1]) + at;
            inputs_[i].reader->read(buffers[i + 1], nullptr, at, count, real);
            return real;
          });
    }
    alignas(64) float real[Tiling::kSize];
    float* const out = writer_ ? real : static_cast<float*>(buffers[0]) + tile.first;
    const float *values = operands[0], *const *next = operands + 1;
    for (const Stage& stage : stages_) {
      if (stage.activation) {
        (*stage.activation)(values, out, tile.count);
      } else {
        stage.combine(values, next, out, tile.count);
        next += stage.combine == standardize ? 3 : 1;
      }
      values = out;
    }
    if (writer_) return writer_->write(buffers[0], nullptr, tile.first, tile.count, values);
    if (values != out)
      std::memcpy(static_cast<void*>(out), static_cast<const void*>(values), tile.count * sizeof(float));
  }

  Tiling tiling_;
  std::vector<Input> inputs_;
  std::vector<Stage> stages_;
  std::unique_ptr<Writer> writer_;
};

const Kernel kPointwise("pointwise", make_step<Pointwise>);

}  // namespace
}  // namespace opserve
