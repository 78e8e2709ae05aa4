/* The elementwise ops that are linear, so that a partial sum can pass through them. Their gradients
 * are written with the same ops, which pass partial sums on in turn. */
#include "ops/elementwise/map.h"

static gt_tensor operand_gradient(const op_backward *pass, int input) {
  gt_tensor dout = pass->dout[0];
  gt_tensor a = map_saved(pass, 0);
  gt_tensor b = map_saved(pass, 1);
  switch (pass->op->variant) {
  case MAP_NEG:
    return gt_neg(dout);
  case MAP_SUB:
    return input == 0 ? dout : gt_neg(dout);
  case MAP_MUL:
    return gt_mul(dout, input == 0 ? b : a);
  case MAP_DIV:
    return input == 0 ? gt_div(dout, b) : gt_mul(gt_neg(dout), gt_div(gt_div(a, b), b));
  default:
    return dout;
  }
}

static void backward(op_backward *pass) {
  for (int i = 0; i < pass->op->inputs; i++)
    if (pass->needs[i])
      map_set_gradient(pass, i, operand_gradient(pass, i));
}

static const op COPY = {UNARY_OP("contiguous", MAP_COPY), .linear = "0", .backward = backward};
static const op NEG = {UNARY_OP("neg", MAP_NEG), .linear = "0", .backward = backward};
static const op ADD = {BINARY_OP("add", MAP_ADD), .linear = "01", .backward = backward};
static const op SUB = {BINARY_OP("sub", MAP_SUB), .linear = "01", .backward = backward};
static const op MUL = {
    BINARY_OP("mul", MAP_MUL),    .linear = "0|1",
    .backward = backward,         .rule_text = "P passes only if its parts stay finite",
    .saves = INPUT(0) | INPUT(1), .bilinear = true};
static const op MUL_BY_FINITE = {
    BINARY_OP("mul_by_finite", MAP_MUL), .linear = "0",    .backward = backward,
    .saves = INPUT(0) | INPUT(1),        .bilinear = true, .internal = true};
static const op DIV = {
    BINARY_OP("div", MAP_DIV),    .linear = "0",
    .backward = backward,         .rule_text = "P passes only if its parts stay finite",
    .saves = INPUT(0) | INPUT(1), .is_quotient = true};

gt_tensor gt_contiguous(gt_tensor x) {
  return with_origin_of(x, map_apply(&COPY, &x), -1, 0);
}

gt_tensor gt_neg(gt_tensor x) {
  return map_apply(&NEG, &x);
}

gt_tensor gt_add(gt_tensor a, gt_tensor b) {
  return map_apply(&ADD, (gt_tensor[]){a, b});
}

gt_tensor gt_sub(gt_tensor a, gt_tensor b) {
  return map_apply(&SUB, (gt_tensor[]){a, b});
}

gt_tensor gt_mul(gt_tensor a, gt_tensor b) {
  return map_apply(&MUL, (gt_tensor[]){a, b});
}

gt_tensor mul_by_finite(gt_tensor x, gt_tensor finite) {
  return map_apply(&MUL_BY_FINITE, (gt_tensor[]){x, finite});
}

gt_tensor gt_div(gt_tensor a, gt_tensor b) {
  return map_apply(&DIV, (gt_tensor[]){a, b});
}
