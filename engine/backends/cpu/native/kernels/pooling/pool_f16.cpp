// Maxima and means of F16, in F16.
#include "kernels/pooling/pool.hpp"

namespace opserve {
namespace {

// Each term is scaled before it is added, since the sum of a window may pass F16's range where its mean does not.
struct Mean : Sum<false> {
  static OPSERVE_INLINE F16 term(F16 x, float factor) { return x * splat(float16_t(factor)); }
  static OPSERVE_INLINE float16_t term(float16_t x, float factor) { return x * factor; }
  template <class V>
  static OPSERVE_INLINE V finish(V x, float) {
    return x;
  }
  using Next = Mean;
};

const Kernel kPool("pool_f16", [](const Arguments& arguments) {
  if (arguments.text("operation") == "SUM") return make_launch<Pool<Mean, float16_t>>(arguments);
  return make_launch<Pool<Greatest, float16_t>>(arguments);
});

}  // namespace
}  // namespace opserve
