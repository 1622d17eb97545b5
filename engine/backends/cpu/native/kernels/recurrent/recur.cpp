// A recurrent layer's steps. A task takes one batch item in one direction, so the weights stay in its core's cache.
// Buffers: sums, weights, terms, lengths, target, hidden, cell.
#include "kernels/common/functions.hpp"
#include "kernels/pointwise/activation.hpp"

namespace opserve {
namespace {

class Recur final : public Launch {
 public:
  explicit Recur(const Arguments& arguments)
      : activation_(arguments, "activation"),
        gate_(arguments, "gate"),
        directions_(arguments.size("directions")),
        batch_(arguments.size("batch")),
        units_(arguments.size("units")),
        width_(arguments.size("gates") * units_),
        steps_(arguments.size("steps")),
        item_stride_(arguments.integers("strides").at(0)),
        step_stride_(arguments.integers("strides").at(1)),
        is_reversed_(arguments.size("reversed")),
        resets_first_(arguments.text("kind") == "GRU_RESET_FIRST"),
        greatest_sum_(arguments.reals("limits").at(0)),
        greatest_cell_(arguments.reals("limits").at(1)),
        hidden_scale_(arguments.reals("limits").at(2)),
        hidden_zero_(arguments.reals("limits").at(3)) {
    const std::string& kind = arguments.text("kind");
    step_ = kind == "LSTM" ? &Recur::lstm : kind == "RNN" ? &Recur::rnn : &Recur::gru;
  }

  void run(void* const* buffers, Workers& workers) const override {
    workers.for_each_with_scratch(
        directions_ * batch_, (2 * width_ + 2 * units_) * sizeof(float), [&](size_t task, char* scratch) {
          const auto floats = [&](size_t buffer) { return static_cast<float*>(buffers[buffer]); };
          const size_t way = task / batch_, item = task % batch_;
          const int64_t length = load<int32_t>(static_cast<const int32_t*>(buffers[3]) + item);
          // The states work in scratch, since a loop over them would fetch ahead into those of another core.
          float *const hidden = reinterpret_cast<float*>(scratch), *const cell = hidden + units_;
          const Sequence sequence{floats(1) + way * units_ * width_,
                                  floats(2) + way * 3 * units_,
                                  hidden,
                                  cell,
                                  cell + units_,
                                  cell + units_ + width_};
          std::copy_n(floats(5) + task * units_, units_, hidden);
          std::copy_n(floats(6) + task * units_, units_, cell);
          for (size_t done = 0; done < steps_; ++done) {
            const size_t at = way || is_reversed_ ? steps_ - 1 - done : done;
            const size_t row = (item * item_stride_ + at * step_stride_) * directions_ + way;
            if (int64_t(at) < length) {
              (this->*step_)(floats(0) + row * width_, sequence);
              std::copy_n(sequence.hidden, units_, floats(4) + row * units_);
            } else {
              std::fill_n(floats(4) + row * units_, units_, 0);
            }
          }
          // Only an LSTM has a cell. The others give their hidden state for both buffers, so that goes last.
          std::copy_n(cell, units_, floats(6) + task * units_);
          std::copy_n(hidden, units_, floats(5) + task * units_);
        });
  }

 private:
  struct Sequence {
    const float *weights, *terms;
    float *hidden, *cell, *gates, *pass;
  };

  // Adds the product of `state` with `count` columns of the weights to those of the gates.
  void add_product(const float* state, const Sequence& own, size_t first_column, size_t count) const {
    float* const sums = own.gates + first_column;
    const float* const weights = own.weights + first_column;
    add_rows(state, weights, std::min<size_t>(kPassTerms, units_), sums, count);
    for (size_t unit = kPassTerms; unit < units_; unit += kPassTerms) {
      std::fill_n(own.pass, count, 0);
      add_rows(state + unit, weights + unit * width_, std::min<size_t>(kPassTerms, units_ - unit), own.pass, count);
      map_floats(sums, count, kPlus, sums, own.pass);
    }
  }

  // It reads the weights in order, four rows at a time.
  void add_rows(const float* state, const float* weights, size_t units, float* sums, size_t count) const {
    size_t unit = 0;
    for (; unit + 4 <= units; unit += 4, weights += 4 * width_) {
      const auto by = quad([&](int i) { return splat(state[unit + i]); });
      const auto add = [&](F32 sum, F32 a, F32 b, F32 c, F32 d) OPSERVE_LAMBDA {
        return multiply_add(d, by[3], multiply_add(c, by[2], multiply_add(b, by[1], multiply_add(a, by[0], sum))));
      };
      // These weights are in the cache, so the loop is quicker without the prefetches of `map_floats`.
      size_t at = 0;
#pragma GCC unroll 2
      for (; at + kLanes <= count; at += kLanes) {
        const auto rows = quad([&](int i) { return load<F32>(weights + i * width_ + at); });
        store(sums + at, add(load<F32>(sums + at), rows[0], rows[1], rows[2], rows[3]));
      }
      const float* rest = weights + at;
      map_floats(sums + at, count - at, add, sums + at, rest, rest + width_, rest + 2 * width_, rest + 3 * width_);
    }
    for (; unit < units; ++unit, weights += width_) {
      map_floats(
          sums, count, [by = splat(state[unit])](F32 sum, F32 a) { return multiply_add(a, by, sum); }, sums, weights);
    }
  }

  // out = function(sum(in...)), with the sum clipped.
  template <class Sum, class... In>
  void activate(const Activation& function, float* out, const Sum& sum, const In*... in) const {
    const F32 most = splat(greatest_sum_);
    map_floats(
        out, units_, [&](auto... x) OPSERVE_LAMBDA { return clamp(sum(x...), -most, most); }, in...);
    function(out, out, units_);
  }

  static constexpr auto kSame = [](F32 x) { return x; };
  static constexpr auto kPlus = [](F32 a, F32 b) { return a + b; };
  static constexpr auto kTimes = [](F32 a, F32 b) { return a * b; };
  static constexpr auto kPlusProduct = [](F32 a, F32 b, F32 c) { return multiply_add(b, c, a); };

  void rnn(const float* sums, const Sequence& own) const {
    std::copy_n(sums, units_, own.gates);
    add_product(own.hidden, own, 0, units_);
    activate(activation_, own.hidden, kSame, own.gates);
  }

  void gru(const float* sums, const Sequence& own) const {
    float *update = own.gates, *reset = update + units_, *fresh = reset + units_;
    std::memcpy(own.gates, static_cast<const void*>(own.terms), width_ * sizeof(float));
    add_product(own.hidden, own, 0, resets_first_ ? 2 * units_ : width_);
    activate(gate_, update, kPlus, sums, update);
    activate(gate_, reset, kPlus, sums + units_, reset);
    if (resets_first_) {
      map_floats(reset, units_, kTimes, reset, own.hidden);
      add_product(reset, own, 2 * units_, units_);
      activate(activation_, fresh, kPlus, sums + 2 * units_, fresh);
    } else {
      activate(activation_, fresh, kPlusProduct, sums + 2 * units_, reset, fresh);
    }
    map_floats(
        own.hidden, units_, [](F32 z, F32 n, F32 h) { return (1.0f - z) * n + z * h; }, update, fresh, own.hidden);
  }

  void lstm(const float* sums, const Sequence& own) const {
    float *admit = own.gates, *keep = admit + units_, *fresh = keep + units_, *show = fresh + units_;
    std::copy_n(sums, width_, own.gates);
    add_product(own.hidden, own, 0, width_);
    activate(gate_, admit, kPlusProduct, admit, own.terms, own.cell);
    activate(gate_, keep, kPlusProduct, keep, own.terms + units_, own.cell);
    activate(activation_, fresh, kSame, fresh);
    const auto next = [most = splat(greatest_cell_)](F32 f, F32 c, F32 i, F32 g) {
      return clamp(f * c + i * g, -most, most);
    };
    map_floats(own.cell, units_, next, keep, own.cell, admit, fresh);
    activate(gate_, show, kPlusProduct, show, own.terms + 2 * units_, own.cell);
    activation_(own.cell, fresh, units_);
    map_floats(own.hidden, units_, kTimes, show, fresh);
    if (hidden_scale_) {
      const auto rounded = [&](F32 h) {
        return clamp(nearest_whole(h / hidden_scale_), splat(-128 - hidden_zero_), splat(127 - hidden_zero_)) *
               hidden_scale_;
      };
      map_floats(own.hidden, units_, rounded, own.hidden);
    }
  }

  Activation activation_, gate_;
  size_t directions_, batch_, units_, width_, steps_, item_stride_, step_stride_;
  bool is_reversed_, resets_first_;
  float greatest_sum_, greatest_cell_, hidden_scale_, hidden_zero_;
  void (Recur::*step_)(const float*, const Sequence&) const;
};

const Kernel kRecur("recur", make_launch<Recur>);

}  // namespace
}  // namespace opserve
