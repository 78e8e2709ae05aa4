/* A linear layer, with or without an activation. */
#include "engine/tape.h"
#include "ops/map.h"
#include "ops/weight_gradient.h"

static const map_function ACTIVATIONS[] = {MAP_COPY, MAP_RELU, MAP_GELU, MAP_GELU_TANH, MAP_SILU};

typedef struct linear_request {
  int32_t activation;
  int32_t keeps_input; /* of the activation, as a second output, for its gradient */
} linear_request;

static bool linear_infer(const op_call *call, layout_rule *rule) {
  rule->out[1] = rule->out[0];
  rule->output_count = ((const linear_request *)call->attributes)->keeps_input ? 2 : 1;
  return require_floats(call, rule, INPUT(0) | INPUT(1) | INPUT(2));
}

static void linear_run(const op_run *run) {
  const linear_request *request = run->attributes;
  array x = array_rows(run->in[0]);
  array weight = array_transpose(run->in[1], 0, 1);
  array out = array_rows(run->out[0]);
  array before = run->out[1] ? array_rows(run->out[1]) : out;
  kernel_matmul(run->device, &(matmul_args){.out = &out,
                                            .a = &x,
                                            .b = &weight,
                                            .bias = run->in[2],
                                            .activation = (map_function)request->activation,
                                            .pre_activation = run->out[1] ? &before : NULL});
}

static void linear_backward(op_backward *pass) {
  const linear_request *request = pass->attributes;
  gt_tensor dy = pass->dout[0];
  if (request->activation != MAP_COPY)
    dy = activation_gradient((map_function)request->activation, dy, pass->out[1]);
  if (pass->needs[0])
    pass->din[0] = gt_matmul(dy, pass->in[1]);
  if (pass->needs[1])
    set_weight_gradient(pass, dy, pass->in[0]);
  else if (pass->needs[2])
    map_set_gradient(pass, 2, dy);
}

#define LINEAR_OP(op_name)                                                                         \
  .name = (op_name), .operands = "x,weight,bias", .inputs = 3, .optional = INPUT(2),               \
  .attribute_bytes = sizeof(linear_request), .planned_bytes = sizeof(linear_request),              \
  .factors = "...k,nk,n->...n", .remedy = "The weight is [out, in] and the bias is [out]",         \
  .infer = linear_infer, .run = linear_run, .backward = linear_backward,                           \
  .saves = INPUT(0) | INPUT(1) | OUTPUT(1), .bilinear = true, .no_gradient = OUTPUT(1)

static const op LINEAR = {LINEAR_OP("linear"), .linear = "02|12"};
static const op LINEAR_ACTIVATION = {LINEAR_OP("linear_activation"), .whole = "k",
                                     .rule_text =
                                         "with k split, it runs as linear and then the activation"};

gt_tensor gt_linear(gt_tensor x, gt_tensor weight, gt_tensor bias) {
  return op_apply(&(op_call){
      .op = &LINEAR, .in = {x, weight, bias}, .attributes = &(linear_request){MAP_COPY, false}});
}

static bool splits_last_dim(gt_tensor t) {
  const tensor *found = handle_peek(t);
  return found && is_split_along(t, 1U << max64(found->value.shape.ndim - 1, 0));
}

gt_tensor gt_linear_activation(gt_tensor x, gt_tensor weight, gt_tensor bias,
                               gt_activation activation) {
  static gt_tensor (*const separate[])(gt_tensor) = {NULL, gt_relu, gt_gelu, gt_gelu_tanh, gt_silu};
  if ((unsigned)activation > GT_ACTIVATION_SILU) {
    gt_fail("linear_activation: %d is not an activation", activation);
    return FAILED;
  }
  if (activation == GT_ACTIVATION_NONE)
    return gt_linear(x, weight, bias);
  if (splits_last_dim(x) || splits_last_dim(weight)) {
    gt_scope scope = gt_scope_begin();
    return gt_scope_return(scope, separate[activation](gt_linear(x, weight, bias)));
  }
  tensor *inputs[] = {handle_peek(x), handle_peek(weight), handle_peek(bias)};
  linear_request request = {(int32_t)ACTIVATIONS[activation],
                            tape_wants(&LINEAR_ACTIVATION, inputs)};
  return op_apply(
      &(op_call){.op = &LINEAR_ACTIVATION, .in = {x, weight, bias}, .attributes = &request});
}
