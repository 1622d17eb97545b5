// Work on each element by itself, with operands that broadcast.
#include "functions.cl"
#include "stored.cl"

enum { ADD = FUNCTIONS, SUB, MUL, DIV, MIN, MAX, POWER, ABS_DIFF, PRELU, STANDARDIZE };

// Innermost first. The strides are those of up to five operands.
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
    case ADD:
      return a + b;
    case SUB:
      return a - b;
    case MUL:
      return a * b;
    case DIV:
      return divide(a, b);
    case MIN:
      return minimum(a, b);
    case MAX:
      return maximum(a, b);
    case POWER:
      return pow(a, b);
    case ABS_DIFF:
      return fabs(a - b);
    default:
      return a > 0 ? a : a * b;
  }
}

#define OPERAND __global const float*

// Operands that are not needed are null. The target may be the first operand.
__kernel void pointwise(__global float* target, OPERAND first, OPERAND second, OPERAND third, OPERAND fourth,
                        OPERAND fifth, __constant Loop* loops, uint rank, __constant int4* stages, uint count,
                        uint operands, uint size) {
  const uint index = item_index();
  if (index >= size) return;
  const uint8 at = locate(loops, rank, index);
  float x = first[at.s0];
  float4 next = 0;
  if (operands > 1) next.x = second[at.s1];
  if (operands > 2) next.y = third[at.s2];
  if (operands > 3) next.z = fourth[at.s3];
  if (operands > 4) next.w = fifth[at.s4];
  for (uint i = 0; i < count; ++i) {
    if (stages[i].x < FUNCTIONS) {
      x = activate(x, activation_of(stages[i]));
    } else if (stages[i].x == STANDARDIZE) {
      x = (x - next.x) * next.y + next.z;
      next = next.wxyz;
    } else {
      x = combine(x, next.x, stages[i].x);
      next = next.yzwx;
    }
  }
  target[index] = x;
}

// The low 32 bits. A negative exponent gives a fraction, which is dropped.
uint integer_power(long base, long exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  uint result = 1, square = base;
  for (uint bits = exponent; bits; bits /= 2, square *= square) result *= bits % 2 ? square : 1;
  return result;
}

__kernel void integer_pointwise(__global uchar* target, __global const uchar* first, __global const uchar* second,
                                uint type, __constant Loop* loops, uint rank, uint operation, uint wrap, uint size) {
  const uint index = item_index();
  if (index >= size) return;
  const uint8 at = locate(loops, rank, index);
  const long a = load_bits(first, type, at.s0), b = load_bits(second, type, at.s1);
  long exact = (ulong)a * (ulong)b;
  if (type == U32 && exact < 0 && !wrap) exact = LONG_MAX;
  if (operation == ADD) exact = a + b;
  if (operation == SUB) exact = a - b;
  if (operation == MIN) exact = min(a, b);
  if (operation == MAX) exact = max(a, b);
  if (operation == ABS_DIFF) exact = max(a, b) - min(a, b);
  if (operation == PRELU && a > 0) exact = a;
  if (operation == DIV) exact = b ? a / b : 0;
  if (operation == POWER) exact = integer_power(a, b);
  store_bits(target, type, index, wrap ? exact : saturate(exact, type));
}

__kernel void lookup(__global const uchar4* source, __global const uchar* table, __global uchar4* target,
                     uint vectors) {
  if (item_index() >= vectors) return;
  const uchar4 x = source[item_index()];
  target[item_index()] = (uchar4)(table[x.x], table[x.y], table[x.z], table[x.w]);
}
