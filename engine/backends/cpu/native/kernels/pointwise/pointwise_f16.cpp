// A chain of stages in F16, whose operands and target are F16 too.
#include "kernels/pointwise/activation_f16.hpp"
#include "kernels/pointwise/chain.hpp"

namespace opserve {
namespace {

struct Stages : Arithmetic<float16_t> {
  using Real = float16_t;
  using Activation = HalfActivation;
};

const Kernel kPointwise("pointwise_f16", make_launch<Pointwise<Stages>>);

}  // namespace
}  // namespace opserve
