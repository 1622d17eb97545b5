// Work on each element by itself, with operands that broadcast.
#include "fours.cl"

enum { ADD = FUNCTIONS, SUB, MUL, DIV, MIN, MAX, POWER, ABS_DIFF, PRELU, TAKE };

// Innermost first. The strides are those of up to five operands, of the target, and of the place in the innermost loop.
typedef struct {
  Divisor turns;
  uint strides[8];
} Loop;

uint8 locate(__constant Loop* loops, uint rank, uint index) {
  uint8 offsets = 0;
  for (uint depth = 0; depth < rank; ++depth) {
    const uint outer = quotient(index, loops[depth].turns);
    offsets += (index - outer * loops[depth].turns.x) * vload8(0, loops[depth].strides);
    index = outer;
  }
  return offsets;
}

float combine(float a, float b, int operation) {
  switch (operation) {
    case DIV:
      return divide(a, b);
    case MIN:
      return minimum(a, b);
    case MAX:
      return maximum(a, b);
#if POWERS  // The library's function is longer than all the rest of the program.
    case POWER:
      return pow(a, b);
#endif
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

// The low 32 bits. A negative exponent gives a fraction, which is dropped.
uint integer_power(Wide base, Wide exponent) {
  if (is_negative(exponent) && absolute(base).lo != 1) return 0;
  uint result = 1, square = base.lo;
  for (uint bits = exponent.lo; bits; bits /= 2, square *= square) result *= bits % 2 ? square : 1;
  return result;
}

// An item for each element, of up to 32 bits.
__kernel void integer_pointwise(__global uchar* target, __global const uchar* first, __global const uchar* second,
                                uint type, __constant Loop* loops, uint rank, uint operation, uint wrap, uint size) {
  const uint index = item_index();
  if (index >= size) return;
  const uint8 at = locate(loops, rank, index);
  const Wide a = load_wide(first, type, at.s0), b = load_wide(second, type, at.s1);
  const uint size_a = absolute(a).lo, size_b = absolute(b).lo;
  Wide exact = product(size_a, size_b);
  if (operation == DIV) exact = from_unsigned(size_b ? size_a / size_b : 0);
  if (!wrap && exact.hi) exact = (Wide)(0, 1);  // That saturates as well, and leaves room for a sign.
  exact = negated_if(is_negative(a) != is_negative(b), exact);
  if (operation == ADD) exact = plus(a, b);
  if (operation == SUB) exact = minus(a, b);
  if (operation == MIN) exact = is_less(a, b) ? a : b;
  if (operation == MAX) exact = is_less(a, b) ? b : a;
  if (operation == ABS_DIFF) exact = absolute(minus(a, b));
  if (operation == PRELU && !is_negative(a)) exact = a;
  if (operation == POWER) exact = from_unsigned(integer_power(a, b));
  store_wide(target, type, index, wrap ? exact : saturate_wide(exact, type));
}

__kernel void lookup(__global const uchar4* source, __global const uchar* table, __global uchar4* target,
                     uint vectors) {
  if (item_index() >= vectors) return;
  const uchar4 x = source[item_index()];
  target[item_index()] = (uchar4)(table[x.x], table[x.y], table[x.z], table[x.w]);
}
