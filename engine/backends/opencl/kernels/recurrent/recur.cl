// A recurrent layer's steps. A group takes one batch item in one direction.
//
// A step has three phases, each of which needs all of the one before. The first gives all gates but the last, the
// second gives that one, and the third the hidden state.
#include "functions.cl"

enum { RNN, GRU, GRU_RESET_FIRST, LSTM };

// `limits` holds the greatest sum, the greatest cell state, and the hidden state's step or 0, with its zero point.
// `strides` counts the rows of `sums` between two batch items, and between two steps. A launch takes the steps from
// `done.x` up to `done.y`.
__kernel void recur(__global const float* sums, __global const float* weights, __global const float* terms,
                    __global const int* lengths, __global float* target, __global float* hidden, __global float* cell,
                    __global float* gates, int kind, int units, int width, Divisor batch, int directions,
                    int is_reversed, int steps, int2 done, int2 strides, int4 activation, int4 gate, float4 limits) {
  const int way = quotient(group_index(), batch), item = modulo(group_index(), batch), last = width - units;
  weights += way * units * width, terms += way * 3 * units;
  hidden += group_index() * units, cell += group_index() * units, gates += group_index() * width;

  ROLLED for (int turn = 3 * done.x; turn < 3 * done.y; ++turn) {
    const int phase = turn % 3, step = way || is_reversed ? steps - 1 - turn / 3 : turn / 3;
    const int row = (item * strides.x + step * strides.y) * directions + way;
    const bool is_active = step < lengths[item];
    ROLLED for (int i = local_index(); i < (phase ? units : last); i += group_size()) {
      const int column = phase ? last + i : i;
      if (!is_active) {
        if (phase == 2) target[row * units + i] = 0;
        continue;
      }

      float x = 0;
      if (phase < 2) {
        __global const float* state = phase && kind == GRU_RESET_FIRST ? gates + units : hidden;
        ROLLED for (int first = 0; first < units; first += PASS_TERMS) {
          float pass = 0;
          UNROLLED_BY(4) for (int k = first; k < min(first + PASS_TERMS, units); ++k) {
            pass = mad(state[k], weights[k * width + column], pass);
          }
          x += pass;
        }
        if (kind == GRU || kind == GRU_RESET_FIRST) x += terms[column];
        if (kind == GRU && phase) x *= gates[units + i];
        if (kind == LSTM && phase) {
          cell[i] = bounded(gates[units + i] * cell[i] + gates[i] * gates[2 * units + i], -limits.y, limits.y);
          x += terms[2 * units + i] * cell[i];
        } else if (kind == LSTM && i < 2 * units) {
          x += terms[i] * cell[i % units];
        }
        x = bounded(x + sums[row * width + column], -limits.x, limits.x);
      } else if (kind == LSTM) {
        x = cell[i];
      }
      const bool is_gate = phase ? phase == 1 && kind == LSTM : i < 2 * units;
      x = activate(x, activation_of(is_gate ? gate : activation));

      if (phase < 2) {
        gates[column] = kind == GRU_RESET_FIRST && !phase && i >= units ? x * hidden[i - units] : x;
        continue;
      }
      float y = gates[column];
      if (kind == LSTM) {
        y *= x;
        if (limits.z) y = bounded(rint(divide(y, limits.z)), -128 - limits.w, 127 - limits.w) * limits.z;
      } else if (kind != RNN) {
        y = (1 - gates[i]) * y + gates[i] * hidden[i];
      }
      target[row * units + i] = hidden[i] = y;
    }
    barrier(CLK_GLOBAL_MEM_FENCE);
  }
}
