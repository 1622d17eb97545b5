// One pass of a Fourier transform, as engine/primitives/reductions.py describes it. The rows that share their roots
// lie side by side, and so make one run of vectors.
// Buffers: source, roots, target.
#include "kernels/common/along.hpp"

namespace opserve {
namespace {

class Butterflies final : public Launch {
 public:
  explicit Butterflies(const Arguments& arguments)
      : length_(arguments.size("length")),
        radix_(arguments.size("radix")),
        done_(arguments.size("done")),
        plane_(length_ * arguments.size("lines")),
        run_(done_ * arguments.size("lines")) {}

  void run(void* const* buffers, Workers& workers) const override {
    workers.for_ranges(plane_, round_up(divide_up(kTaskBytes / 2, radix_), kQuad), [&](size_t begin, size_t end) {
      for_each_run(begin, end - begin, run_, [&](size_t run, size_t first, size_t count) {
        const size_t j = run / radix_, k = run % radix_;
        const float* in = static_cast<const float*>(buffers[0]) + j * run_ + (first - run * run_);
        sum_terms(in, static_cast<const float*>(buffers[1]), k * done_ * j, k * (length_ / radix_),
                  static_cast<float*>(buffers[2]) + first, count);
      });
    });
  }

 private:
  void sum_terms(const float* in, const float* roots, size_t first_root, size_t root_step, float* out,
                 size_t count) const {
    const size_t length = length_, plane = plane_, apart = plane / radix_;
    for (size_t at = 0; at < count; at += kLanes) {
      F32 real{}, imaginary{};
      for (size_t term = at, root = first_root; term < plane; term += apart) {
        const F32 a = load_some(in + term, count - at), b = load_some(in + plane + term, count - at);
        const F32 cosine = splat(roots[2 * root]), sine = splat(roots[2 * root + 1]);
        real += multiply_add(a, cosine, -b * sine);
        imaginary += multiply_add(a, sine, b * cosine);
        root += root_step;
        root -= root < length ? 0 : length;
      }
      store_some(out + at, count - at, real);
      store_some(out + plane + at, count - at, imaginary);
    }
  }

  size_t length_, radix_, done_, plane_, run_;
};

const Kernel kButterflies("butterflies", make_launch<Butterflies>);

}  // namespace
}  // namespace opserve
