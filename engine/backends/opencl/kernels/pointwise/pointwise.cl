// Work on each element by itself, with operands that broadcast.
#include "broadcast.cl"
#include "fours.cl"
#include "rare.cl"

// Only a program with RARE has the functions that are longer than all the rest of it.
float combine(float a, float b, int operation) {
#if RARE
  if (operation == POWER) return pow(a, b);
  if (operation >= FLOOR_DIV) {
    const float rest = truncated_remainder(a, b);
    return operation == FMOD ? rest : operation == MOD ? floored_remainder(rest, b) : floored_quotient(a, b, rest);
  }
#endif
  switch (operation) {
    case DIV:
      return divide(a, b);
    case MIN:
      return minimum(a, b);
    case MAX:
      return maximum(a, b);
    case SQUARED_DIFF:
      return (a - b) * (a - b);
    default:
      return fabs(a - b);
  }
}

float4 combine_four(float4 a, float4 b, int operation) {
  if (operation == TAKE) return b;
  if (operation == ADD) return a + b;
  if (operation == SUB) return a - b;
  if (operation == MUL) return a * b;
  if (operation == PRELU) return select(a * b, a, a > 0);
  ROLLED for (int i = 0; i < 4; ++i, b = b.yzwx) a = (float4)(a.yzw, combine(a.x, b.x, operation));
  return a;
}

// A tensor's type, its step along the innermost loop, and for bytes the bits of their scale and their offset.
typedef int4 Form;

// An activation, or an operation and the form of the next operand. The first stage is to TAKE one.
typedef struct {
  int4 how;
  Form form;
} Stage;

#define OPERAND __global const void*

// An item takes four elements of the innermost loop, which has `width`. Operands that are not needed are null, and the
// target may be the first.
__kernel void pointwise(__global void* target, Form form, OPERAND next, OPERAND second, OPERAND third, OPERAND fourth,
                        OPERAND fifth, __constant Loop* loops, uint rank, int width, __constant Stage* stages,
                        uint stage_count, uint items) {
  if (item_index() >= items) return;
  uint8 at = locate(loops, rank, item_index());
  const int count = width - at.s6;
  float4 x = 0;
  ROLLED for (uint i = 0; i < stage_count; ++i) {
    const Stage stage = stages[i];
#if RARE
    if (stage.how.x >= RSQRT && stage.how.x < FUNCTIONS) {
      ROLLED for (int k = 0; k < 4; ++k) x = (float4)(x.yzw, activate_rarely(x.x, stage.how.x));
      continue;
    }
#endif
    if (stage.how.x < FUNCTIONS) {
      x = activate_four(x, count, activation_of(stage.how));
      continue;
    }
    float4 operand = load_four(next, stage.form.x, at.s0, stage.form.y, count);
    if (stage.form.x < F16) operand = (operand - (float)stage.form.w) * as_float(stage.form.z);
    x = combine_four(x, operand, stage.how.x);
    next = second, second = third, third = fourth, fourth = fifth;
    at.s0123 = at.s1234;
  }
  if (form.x < F16) x = quantized(x, form.x, as_float(form.z), form.w);
  store_four(target, form.x, at.s5, 1, count, x);
}

__kernel void lookup(__global const uchar4* source, __global const uchar* table, __global uchar4* target,
                     uint vectors) {
  if (item_index() >= vectors) return;
  const uchar4 x = source[item_index()];
  target[item_index()] = (uchar4)(table[x.x], table[x.y], table[x.z], table[x.w]);
}
