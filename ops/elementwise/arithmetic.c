/* Elementwise arithmetic, comparisons and logic on two operands. */
#include "ops/elementwise/map.h"

/* Defines gt_NAME, and the rest of its op's fields. */
#define BINARY(name, function, ...)                                                                \
  gt_tensor gt_##name(gt_tensor a, gt_tensor b) {                                                  \
    static const op definition = {BINARY_OP(#name, function), __VA_ARGS__};                        \
    return map_apply(&definition, (gt_tensor[]){a, b});                                            \
  }

/* An operand of pow as a tensor of the result's dtype, so that it can be worked on by itself. */
static gt_tensor as_tensor(gt_tensor operand, gt_tensor like) {
  if (!handle_is_constant(operand))
    return as_dtype(operand, gt_dtype_of(like));
  gt_layout layout = gt_layout_broadcast(gt_layout_of(like).placement);
  return gt_mul(gt_ones(GT_SCALAR, gt_dtype_of(like), layout), operand);
}

/* Where the power does not change, its slope is 0, although the formula has 0 times infinity. */
static gt_tensor power_gradient(int input, gt_tensor dout, gt_tensor base, gt_tensor exponent) {
  gt_tensor zero = gt_integer(0);
  base = as_tensor(base, dout);
  exponent = as_tensor(exponent, dout);
  if (input == 0) {
    gt_tensor slope = gt_mul(exponent, gt_pow(base, gt_sub(exponent, gt_integer(1))));
    return gt_mul(dout, gt_where(gt_eq(exponent, zero), zero, slope));
  }
  gt_tensor flat = gt_logical_and(gt_eq(base, zero), gt_ge(exponent, zero));
  return gt_mul(dout, gt_where(flat, zero, gt_mul(gt_pow(base, exponent), gt_log(base))));
}

/* A tie shares the gradient. */
static gt_tensor extreme_gradient(map_function f, gt_tensor dout, gt_tensor own, gt_tensor other) {
  gt_tensor lost = f == MAP_MAXIMUM ? gt_lt(own, other) : gt_gt(own, other);
  gt_tensor shared = gt_where(gt_eq(own, other), gt_mul(dout, gt_scalar(0.5)), dout);
  return gt_where(lost, gt_integer(0), shared);
}

static gt_tensor operand_gradient(const op_backward *pass, int input) {
  map_function f = (map_function)pass->op->variant;
  gt_tensor dout = pass->dout[0];
  gt_tensor a = map_saved(pass, 0);
  gt_tensor b = map_saved(pass, 1);
  switch (f) {
  case MAP_ADD:
    return dout;
  case MAP_SUB:
    return input == 0 ? dout : gt_neg(dout);
  case MAP_MUL:
    return gt_mul(dout, input == 0 ? b : a);
  case MAP_DIV:
    return input == 0 ? gt_div(dout, b) : gt_mul(gt_neg(dout), gt_div(gt_div(a, b), b));
  case MAP_POW:
    return power_gradient(input, dout, a, b);
  default:
    return input == 0 ? extreme_gradient(f, dout, a, b) : extreme_gradient(f, dout, b, a);
  }
}

static void binary_backward(op_backward *pass) {
  for (int i = 0; i < 2; i++)
    if (pass->needs[i])
      map_set_gradient(pass, i, operand_gradient(pass, i));
}

#define FROM_INPUTS .backward = binary_backward, .saves = INPUT(0) | INPUT(1)

BINARY(add, MAP_ADD, .linear = "01", .backward = binary_backward)
BINARY(sub, MAP_SUB, .linear = "01", .backward = binary_backward)
BINARY(mul, MAP_MUL, .linear = "0|1", FROM_INPUTS, .bilinear = true)
BINARY(div, MAP_DIV, .linear = "0", FROM_INPUTS)
BINARY(minimum, MAP_MINIMUM, FROM_INPUTS)
BINARY(maximum, MAP_MAXIMUM, FROM_INPUTS)
BINARY(eq, MAP_EQ, .backward = NULL)
BINARY(ne, MAP_NE, .backward = NULL)
BINARY(lt, MAP_LT, .backward = NULL)
BINARY(le, MAP_LE, .backward = NULL)
BINARY(gt, MAP_GT, .backward = NULL)
BINARY(ge, MAP_GE, .backward = NULL)
BINARY(logical_and, MAP_AND, .backward = NULL)
BINARY(logical_or, MAP_OR, .backward = NULL)
BINARY(logical_xor, MAP_XOR, .backward = NULL)

gt_tensor gt_pow(gt_tensor base, gt_tensor exponent) {
  static const op POW = {MAP_OP("pow", MAP_POW, 2, "base,exponent", "...,...->..."), FROM_INPUTS};
  return map_apply(&POW, (gt_tensor[]){base, exponent});
}
