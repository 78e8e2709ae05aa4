/* The gradient of a weight and its bias, in one pass. */
#include "ops/product/weight_gradient.h"

typedef struct weight_request {
  int32_t dtype; /* of the results; by default that of the inputs */
  int32_t with_bias;
} weight_request;

static bool weight_gradient_infer(const op_call *call, layout_rule *rule) {
  const weight_request *request = call->attributes;
  gt_shape dy = rule->in[0].shape;
  gt_shape x = rule->in[1].shape;
  dy.ndim--;
  x.ndim--;
  if (!shape_equal(&dy, &x))
    return op_refuse(call, NULL, "all dimensions but the last must be equal");
  if (request->dtype)
    rule->out[0].dtype = rule->out[1].dtype = (gt_dtype)request->dtype;
  rule->out[1].ignores = INPUT(1);
  rule->output_count = request->with_bias ? 2 : 1;
  return require_floats(call, rule, INPUT(0) | INPUT(1));
}

static void weight_gradient_run(const op_run *run) {
  array dy = array_rows(run->in[0]);
  array x = array_rows(run->in[1]);
  kernel_weight_gradient(
      run->device, &(weight_gradient_args){run->out[0], run->out[1], &dy, &x, run->accumulate});
}

static void weight_gradient_backward(op_backward *pass) {
  gt_tensor weight = pass->dout[0];
  gt_tensor bias = pass->dout[1];
  if (pass->needs[0])
    pass->din[0] = handle_is_none(weight) ? gt_expand(bias, pass->input[0].shape)
                                          : gt_linear(pass->in[1], weight, bias);
  if (pass->needs[1] && !handle_is_none(weight))
    pass->din[1] = gt_matmul(pass->in[0], weight);
}

static const op WEIGHT_GRADIENT = {.name = "matmul_bias_add_grad",
                                   .operands = "dy,x",
                                   .inputs = 2,
                                   .attribute_bytes = sizeof(weight_request),
                                   .planned_bytes = sizeof(weight_request),
                                   .factors = "...n,...k->nk,n",
                                   .linear = "0|1",
                                   .infer = weight_gradient_infer,
                                   .run = weight_gradient_run,
                                   .accumulates = true,
                                   .backward = weight_gradient_backward,
                                   .saves = INPUT(0) | INPUT(1),
                                   .bilinear = true};

gt_tensor gt_matmul_bias_add_grad(gt_tensor dy, gt_tensor x, gt_tensor *db) {
  weight_request request = {.with_bias = db != NULL};
  gt_tensor outputs[MOST_OUTPUTS];
  op_apply_all(&(op_call){.op = &WEIGHT_GRADIENT, .in = {dy, x}, .attributes = &request}, outputs);
  if (db)
    *db = outputs[1];
  return outputs[0];
}

void set_weight_gradient(op_backward *pass, gt_tensor dy, gt_tensor x) {
  weight_request request = {.with_bias = pass->needs[2]};
  gt_tensor outputs[MOST_OUTPUTS];
  if (pass->input[1].is_parameter && pass->input[1].dtype == GT_F32)
    request.dtype = GT_F32;
  op_apply_all(&(op_call){.op = &WEIGHT_GRADIENT,
                          .in = {dy, x},
                          .attributes = &request,
                          .accumulate = pass->existing[1]},
               outputs);
  pass->din[1] = outputs[0];
  pass->din[2] = outputs[1];
}
