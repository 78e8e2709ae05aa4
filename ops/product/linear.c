/* A linear layer, with or without an activation. */
#include "engine/autograd/tape.h"
#include "ops/elementwise/map.h"
#include "ops/product/weight_gradient.h"

static const map_function ACTIVATIONS[] = {MAP_COPY, MAP_RELU, MAP_GELU, MAP_GELU_TANH, MAP_SILU};

enum { BEFORE = 1 }; /* the output that is the activation's input */

typedef struct linear_request {
  int32_t activation;
  int32_t keeps_input; /* of the activation, as a second output, for its gradient */
} linear_request;

static bool linear_infer(const op_call *call, layout_rule *rule) {
  rule->out[BEFORE] = rule->out[0];
  rule->output_count = ((const linear_request *)call->attributes)->keeps_input ? 2 : 1;
  return require_floats(call, rule, INPUT(0) | INPUT(1) | INPUT(2));
}

static void linear_run(const op_run *run) {
  const linear_request *request = run->attributes;
  array x = array_rows(run->in[0]);
  array weight = array_transpose(run->in[1], 0, 1);
  array out = array_rows(run->out[0]);
  array before = run->out[BEFORE] ? array_rows(run->out[BEFORE]) : out;
  kernel_matmul(run->device, &(matmul_args){.out = &out,
                                            .a = &x,
                                            .b = &weight,
                                            .bias = run->in[2],
                                            .activation = (map_function)request->activation,
                                            .pre_activation = run->out[BEFORE] ? &before : NULL});
}

static bool through_infer(const op_call *call, layout_rule *rule) {
  return require_floats(call, rule, INPUT(0) | INPUT(1) | INPUT(2));
}

static void through_run(const op_run *run) {
  array dy = array_rows(run->in[0]);
  array before = array_rows(run->in[2]);
  array out = array_rows(run->out[0]);
  kernel_matmul(
      run->device,
      &(matmul_args){.out = &out,
                     .a = &dy,
                     .b = run->in[1],
                     .activation =
                         (map_function)((const linear_request *)run->attributes)->activation,
                     .pre_activation = &before,
                     .backward = true});
}

/* The gradient of a layer's input, carried on through the activation that made that input. */
static const op THROUGH_ACTIVATION = {.name = "linear_activation_backward",
                                      .operands = "dy,weight,input of the activation",
                                      .inputs = 3,
                                      .internal = true,
                                      .attribute_bytes = sizeof(linear_request),
                                      .planned_bytes = sizeof(linear_request),
                                      .factors = "...n,nk,...k->...k",
                                      .linear = "0|1",
                                      .infer = through_infer,
                                      .run = through_run};

static const op LINEAR_ACTIVATION;

/* What the activation that made x saved, if it is at hand in the dtype and layout that x had. */
static tensor *activation_input(const op_backward *pass, gt_dtype dtype) {
  const node *source = pass->edges[0].node;
  if (!source || source->op != &LINEAR_ACTIVATION || source->region || source->spent ||
      source->outputs[BEFORE].dtype != dtype ||
      !layout_equal(&source->outputs[BEFORE].layout, &pass->input[0].layout))
    return NULL;
  return source->saved[MOST_INPUTS + BEFORE];
}

static void set_input_gradient(op_backward *pass, gt_tensor dy) {
  tensor *before = activation_input(pass, gt_dtype_of(dy));
  if (!before) {
    pass->din[0] = gt_matmul(dy, pass->in[1]);
    return;
  }
  pass->din[0] = op_apply(&(op_call){.op = &THROUGH_ACTIVATION,
                                     .in = {dy, pass->in[1], handle_create(tensor_retain(before))},
                                     .attributes = pass->edges[0].node->attributes});
  pass->edges[0].output = BEFORE;
}

static void linear_backward(op_backward *pass) {
  const linear_request *request = pass->attributes;
  gt_tensor dy = pass->dout[0];
  if (request->activation != MAP_COPY && !handle_is_none(dy))
    dy = activation_gradient((map_function)request->activation, dy, pass->out[BEFORE]);
  if (!handle_is_none(pass->dout[BEFORE]))
    dy = handle_is_none(dy) ? pass->dout[BEFORE] : gt_add(dy, pass->dout[BEFORE]);
  if (pass->needs[0])
    set_input_gradient(pass, dy);
  if (pass->needs[1])
    set_weight_gradient(pass, dy, pass->in[0]);
  else if (pass->needs[2])
    map_set_gradient(pass, 2, dy);
}

#define LINEAR_OP(op_name)                                                                         \
  .name = (op_name), .operands = "x,weight,bias", .inputs = 3, .optional = INPUT(2),               \
  .attribute_bytes = sizeof(linear_request), .planned_bytes = sizeof(linear_request),              \
  .compared_bytes = sizeof(linear_request), .factors = "...k,nk,n->...n",                          \
  .remedy = "The weight is [out, in] and the bias is [out]", .infer = linear_infer,                \
  .run = linear_run, .backward = linear_backward, .saves = INPUT(0) | INPUT(1) | OUTPUT(BEFORE),   \
  .bilinear = true, .no_gradient = OUTPUT(BEFORE)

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
