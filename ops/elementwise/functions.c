/* Elementwise functions of one tensor. */
#include "ops/elementwise/map.h"

/* Defines gt_NAME, and the rest of its op's fields. */
#define UNARY(name, function, ...)                                                                 \
  gt_tensor gt_##name(gt_tensor x) {                                                               \
    static const op definition = {UNARY_OP(#name, function), __VA_ARGS__};                         \
    return map_apply(&definition, &x);                                                             \
  }

#define SLOPE(name, function)                                                                      \
  [function] = {BINARY_OP(name "_backward", function##_GRAD), .linear = "0", .internal = true}

static const op SLOPES[] = {SLOPE("relu", MAP_RELU),           SLOPE("tanh", MAP_TANH),
                            SLOPE("sigmoid", MAP_SIGMOID),     SLOPE("gelu", MAP_GELU),
                            SLOPE("gelu_tanh", MAP_GELU_TANH), SLOPE("silu", MAP_SILU)};

gt_tensor activation_gradient(map_function activation, gt_tensor dout, gt_tensor x) {
  return map_apply(&SLOPES[activation], (gt_tensor[]){dout, x});
}

static gt_tensor input_gradient(map_function f, gt_tensor dout, gt_tensor saved) {
  switch (f) {
  case MAP_COPY:
    return dout;
  case MAP_NEG:
    return gt_neg(dout);
  case MAP_ABS:
    return gt_mul(dout, gt_sign(saved));
  case MAP_SIGN:
    return gt_zeros(gt_shape_of(dout), gt_dtype_of(dout), gt_layout_of(dout));
  case MAP_EXP:
    return gt_mul(dout, saved);
  case MAP_LOG:
    return gt_div(dout, saved);
  case MAP_SQRT:
    return gt_div(dout, gt_add(saved, saved));
  case MAP_RSQRT:
    return gt_mul(gt_mul(dout, gt_scalar(-0.5)), gt_mul(saved, gt_mul(saved, saved)));
  case MAP_SIN:
    return gt_mul(dout, gt_cos(saved));
  case MAP_COS:
    return gt_mul(dout, gt_neg(gt_sin(saved)));
  default:
    return activation_gradient(f, dout, saved);
  }
}

static void unary_backward(op_backward *pass) {
  gt_tensor saved = pass->op->saves & INPUT(0) ? pass->in[0] : pass->out[0];
  pass->din[0] = input_gradient((map_function)pass->op->variant, pass->dout[0], saved);
}

#define FROM_INPUT .backward = unary_backward, .saves = INPUT(0)
#define FROM_OUTPUT .backward = unary_backward, .saves = OUTPUT(0)

UNARY(contiguous, MAP_COPY, .linear = "0", .backward = unary_backward)
UNARY(neg, MAP_NEG, .linear = "0", .backward = unary_backward)
UNARY(abs, MAP_ABS, FROM_INPUT)
UNARY(sign, MAP_SIGN, .backward = unary_backward)
UNARY(exp, MAP_EXP, FROM_OUTPUT)
UNARY(log, MAP_LOG, FROM_INPUT)
UNARY(sqrt, MAP_SQRT, FROM_OUTPUT)
UNARY(rsqrt, MAP_RSQRT, FROM_OUTPUT)
UNARY(sin, MAP_SIN, FROM_INPUT)
UNARY(cos, MAP_COS, FROM_INPUT)
UNARY(tanh, MAP_TANH, FROM_OUTPUT)
UNARY(sigmoid, MAP_SIGMOID, FROM_OUTPUT)
UNARY(relu, MAP_RELU, FROM_OUTPUT)
UNARY(gelu, MAP_GELU, FROM_INPUT)
UNARY(gelu_tanh, MAP_GELU_TANH, FROM_INPUT)
UNARY(silu, MAP_SILU, FROM_INPUT)
UNARY(logical_not, MAP_NOT, .backward = NULL)
UNARY(isfinite, MAP_ISFINITE, .backward = NULL)
