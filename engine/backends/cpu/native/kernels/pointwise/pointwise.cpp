// A chain of stages in F32, whose operands and target may be stored in any way.
#include "kernels/common/functions.hpp"
#include "kernels/pointwise/activation.hpp"
#include "kernels/pointwise/chain.hpp"

namespace opserve {
namespace {

OPSERVE_INLINE F32 standardize(F32 x, F32 mean, F32 scale, F32 shift) { return multiply_add(x - mean, scale, shift); }

struct Stages {
  using Real = float;
  using Activation = opserve::Activation;

  template <bool kUniform>
  static Combine<float> combination(const std::string& name) {
    if (name == "POWER") return combine<float, kUniform, Functions<kFusedMultiplyAdd>::power, 0>;
    if (name == "STANDARDIZE") return combine<float, kUniform, standardize, 0, 1, 2>;
    return Arithmetic<float>::combination<kUniform>(name);
  }
};

const Kernel kPointwise("pointwise", make_launch<Pointwise<Stages>>);

}  // namespace
}  // namespace opserve
