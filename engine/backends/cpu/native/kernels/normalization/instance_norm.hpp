// What both layouts of instance normalization share.
// Buffers: input, gamma, beta, output. `gamma_step` and `beta_step` are 1 per channel, or 0 for a single value.
#pragma once

#include "kernels/common/moments.hpp"
#include "kernels/common/reduce.hpp"

namespace opserve {

// y = (x − center) · scale + shift. Subtracting first keeps the digits that a large mean would take from x · scale.
struct Normalization {
  float center, scale, shift;
};

class InstanceNorm : public Launch {
 protected:
  explicit InstanceNorm(const Arguments& arguments)
      : items_(arguments.size("items")),
        channels_(arguments.size("channels")),
        pixels_(arguments.size("pixels")),
        gamma_step_(arguments.size("gamma_step")),
        beta_step_(arguments.size("beta_step")),
        epsilon_(arguments.real("epsilon")) {}

  bool needs_double(const Moments& moments) const { return opserve::needs_double(moments.variance() + epsilon_); }

  template <class T>
  Normalization normalization(const Moments& moments, void* const* buffers, size_t channel) const {
    const double gamma = load<float>(static_cast<const float*>(buffers[1]) + channel * gamma_step_);
    const double beta = load<float>(static_cast<const float*>(buffers[2]) + channel * beta_step_);
    const double scale = gamma / std::sqrt(moments.variance() + epsilon_);
    const float center = is_near_zero<T>(moments) ? 0 : pivot_near<float>(moments.mean);
    return {center, static_cast<float>(scale), static_cast<float>(beta - (moments.mean - center) * scale)};
  }

  const size_t items_, channels_, pixels_;

 private:
  const size_t gamma_step_, beta_step_;
  const double epsilon_;
};

template <template <class> class Layout>
LaunchPointer make_instance_norm(const Arguments& arguments) {
  return with_type<float, Half>(arguments.text("dtype"),
                                [&](auto element) { return make_launch<Layout<decltype(element)>>(arguments); });
}

}  // namespace opserve
