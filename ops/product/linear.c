/* A linear layer, with or without an activation. */
#include "autocast/autocast.h"
#include "ops/elementwise/map.h"
#include "ops/product/fp8_linear.h"
#include "ops/product/weight_gradient.h"

static bool linear_infer(const op_call *call, layout_rule *rule) {
  return require_floats(call, rule, INPUT(0) | INPUT(1) | INPUT(2));
}

static void linear_describe(const op_run *run, recipe *r) {
  const array x = array_rows(run->in[0]);
  const array weight = array_transpose(run->in[1], 0, 1);
  r->kind = RECIPE_PRODUCT;
  r->results[0] = array_rows(run->out[0]);
  describe_input(r, run, 0, &x);
  describe_input(r, run, 1, &weight);
  describe_input(r, run, 2, run->in[2]);
}

static void linear_backward(op_backward *pass) {
  gt_tensor dy = pass->dout[0];
  if (pass->needs[0])
    pass->din[0] = gt_matmul(dy, pass->in[1]);
  if (pass->needs[1])
    set_weight_gradient(pass, dy, pass->in[0]);
  else if (pass->needs[2])
    map_set_gradient(pass, 2, dy);
}

#define LINEAR_OP(op_name)                                                                         \
  .name = (op_name), .operands = "x,weight,bias", .inputs = 3, .optional = INPUT(2),               \
  .factors = "...k,nk,n->...n", .remedy = "The weight is [out, in] and the bias is [out]",         \
  .linear = "02|12", .infer = linear_infer, .describe = linear_describe,                           \
  .backward = linear_backward, .saves = INPUT(0) | INPUT(1), .bilinear = true, .is_costly = true,  \
  .by_rows = true

static const op LINEAR = {LINEAR_OP("linear"), .starts_origin = true};
/* Fusion joins the activation to the product. This differs only in its row of the autocast table.
 */
static const op LINEAR_ACTIVATION = {LINEAR_OP("linear_activation"),
                                     .rule_text = "as linear, and then the activation"};

gt_tensor gt_linear(gt_tensor x, gt_tensor weight, gt_tensor bias) {
  return linear_apply(&(op_call){.op = &LINEAR, .in = {x, weight, bias}});
}

gt_tensor gt_linear_activation(gt_tensor x, gt_tensor weight, gt_tensor bias,
                               gt_activation activation) {
  static gt_tensor (*const ACTIVATIONS[])(gt_tensor) = {[GT_ACTIVATION_RELU] = gt_relu,
                                                        [GT_ACTIVATION_GELU] = gt_gelu,
                                                        [GT_ACTIVATION_GELU_TANH] = gt_gelu_tanh,
                                                        [GT_ACTIVATION_SILU] = gt_silu};
  if ((unsigned)activation > GT_ACTIVATION_SILU) {
    gt_fail("linear_activation: %d is not an activation", activation);
    return FAILED;
  }
  if (activation == GT_ACTIVATION_NONE)
    return gt_linear(x, weight, bias);
  gt_scope scope = gt_scope_begin();
  gt_tensor before = linear_apply(&(op_call){.op = &LINEAR_ACTIVATION, .in = {x, weight, bias}});
  const autocast_state outer = autocast;
  autocast = (autocast_state){0};
  gt_tensor result = gt_is_null(before) ? before : ACTIVATIONS[activation](before);
  autocast = outer;
  return gt_scope_return(scope, result);
}
