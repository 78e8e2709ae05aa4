/* Elementwise kernels. */
#ifndef KERNELS_MAP_H
#define KERNELS_MAP_H

#include "runtime/array.h"

/* The operands are a, b and c. Edge cases (NaN, infinities, signed zeros) follow PyTorch.
 * A predicate gives 0 or 1. Functions marked "float" are never computed in i64. */
typedef enum map_function {
  MAP_COPY,
  MAP_NEG,
  MAP_ABS,
  MAP_SIGN,
  MAP_RELU,
  MAP_NOT,
  MAP_ISFINITE,
  MAP_EXP, /* float, as are the rest of the unary functions */
  MAP_LOG,
  MAP_SQRT,
  MAP_RSQRT,
  MAP_SIN,
  MAP_COS,
  MAP_TANH,
  MAP_SIGMOID,
  MAP_GELU,
  MAP_GELU_TANH,
  MAP_SILU,

  MAP_ADD, /* the first binary function */
  MAP_SUB,
  MAP_MUL,
  MAP_POW, /* in i64, a negative exponent gives 0 unless the base is 1 or -1 */
  MAP_MINIMUM,
  MAP_MAXIMUM,
  MAP_EQ,
  MAP_NE,
  MAP_LT,
  MAP_LE,
  MAP_GT,
  MAP_GE,
  MAP_AND,
  MAP_OR,
  MAP_XOR,
  MAP_DIV,             /* float, as are the rest of the binary functions */
  MAP_BCE_WITH_LOGITS, /* the loss of logit a and target b; for a = -inf and b > 0 it is inf */
  MAP_RELU_GRAD,       /* the gradient a times the function's slope at input b */
  MAP_GELU_GRAD,
  MAP_GELU_TANH_GRAD,
  MAP_SILU_GRAD,
  MAP_TANH_GRAD, /* these two take the function's output as b */
  MAP_SIGMOID_GRAD,

  MAP_WHERE, /* the first ternary function: a != 0 ? b : c */
  MAP_CLAMP, /* minimum(maximum(a, b), c) */
} map_function;

enum { MAP_MOST_OPERANDS = 3 };

static inline int map_arity(map_function function) {
  return 1 + (function >= MAP_ADD) + (function >= MAP_WHERE);
}

/* An array of the output's shape, or, if that is NULL, a constant: `integer` when computing in
 * i64 and `real` otherwise. */
typedef struct map_operand {
  const struct array *array;
  double real;
  int64_t integer;
} map_operand;

/* Every array has any strides and a dtype of its own. Operands are converted to `compute` (f32, f64
 * or i64) and the result to the output's dtype. To bool is != 0. A float to an integer truncates,
 * saturating at i64's range with NaN as 0, and then wraps, as narrowing an integer does. Integer
 * arithmetic wraps. The output may be the very same array as an operand. */
typedef struct map_args {
  map_function function;
  gt_dtype compute;
  const array *out;
  map_operand in[MAP_MOST_OPERANDS];
} map_args;

/* out[i] = start + (first + i) * step, for a dense `out` of one dimension. It is computed in i64
 * for integers, and for floats in f64 with no fused multiply-add. */
typedef struct arange_args {
  const array *out;
  double start, step;
  int64_t first;
} arange_args;

#endif
