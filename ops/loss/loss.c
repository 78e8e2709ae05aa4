/* Losses that compare two tensors element by element. */
#include "ops/loss/loss.h"

#include "engine/autograd/tape.h"
#include "ops/elementwise/map.h"
#include "runtime/prediction.h"

bool loss_check_reduction(const char *caller, gt_reduction reduction) {
  return (unsigned)reduction <= GT_REDUCE_NONE ||
         gt_fail("%s: %d is not a reduction", caller, reduction);
}

static void mean_backward(op_backward *pass) {
  gt_tensor zero = gt_integer(0);
  pass->din[0] = gt_where(gt_eq(pass->in[1], zero), zero, gt_div(pass->dout[0], pass->in[1]));
}

static const op LOSS_MEAN = {BINARY_OP("loss_mean", MAP_DIV), .internal = true, .linear = "0",
                             .backward = mean_backward, .saves = INPUT(1)};

void loss_count_tokens(gt_tensor labels) {
  const tensor *t =
      prediction.on && tape_recording && !backward_under_way ? handle_peek(labels) : NULL;
  if (t)
    prediction.so_far.tokens += shape_count(&t->value.shape);
}

gt_tensor loss_mean(gt_tensor total, gt_tensor weight) {
  return map_apply(&LOSS_MEAN, (gt_tensor[]){total, weight});
}

static void binary_entropy_backward(op_backward *pass) {
  if (pass->needs[0])
    pass->din[0] = gt_mul(pass->dout[0], gt_sub(gt_sigmoid(pass->in[0]), pass->in[1]));
  if (pass->needs[1])
    pass->din[1] = gt_mul(pass->dout[0], gt_neg(pass->in[0]));
}

static const op BINARY_ENTROPY = {BINARY_OP("binary_entropy", MAP_BCE_WITH_LOGITS),
                                  .internal = true, .backward = binary_entropy_backward,
                                  .saves = INPUT(0) | INPUT(1)};

static gt_tensor squared_error(gt_tensor x, gt_tensor target) {
  gt_tensor error = without_partial("mse_loss", gt_sub(x, target));
  return gt_mul(error, error);
}

enum { SQUARED_ERROR, ENTROPY };

static bool loss_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  gt_reduction reduction = *(const gt_reduction *)call->attributes;
  gt_shape shape = gt_shape_of(call->in[0]);
  gt_shape target = gt_shape_of(call->in[1]);
  if (!loss_check_reduction(call->op->name, reduction))
    return false;
  if (!dtype_is_float(dtypes[0]) || !dtype_is_float(dtypes[1]))
    return op_refuse(call, "Use gt_cast", "it takes floats");
  if (!shape_equal(&shape, &target))
    return op_refuse(call, "Use gt_reshape or gt_expand", "the shapes differ");
  gt_tensor each = call->op->variant == ENTROPY ? map_apply(&BINARY_ENTROPY, call->in)
                                                : squared_error(call->in[0], call->in[1]);
  outputs[0] = reduction == GT_REDUCE_NONE  ? each
               : reduction == GT_REDUCE_SUM ? sum_in_parts(each, GT_ALL_DIMS)
                                            : mean_in_parts(each, GT_ALL_DIMS);
  return true;
}

#define LOSS(op_name, kind, names)                                                                 \
  {                                                                                                \
    .name = (op_name), .variant = (kind), .operands = (names), .inputs = 2,                        \
    .rule_text = "keeps every split; a mean or a sum then gives P", .compose = loss_compose        \
  }

static const op MSE = LOSS("mse_loss", SQUARED_ERROR, "x,target");
static const op BCE = LOSS("binary_cross_entropy_with_logits", ENTROPY, "logits,target");

gt_tensor gt_mse_loss(gt_tensor x, gt_tensor target, gt_reduction reduction) {
  return op_apply(&(op_call){.op = &MSE, .in = {x, target}, .attributes = &reduction});
}

gt_tensor gt_binary_cross_entropy_with_logits(gt_tensor logits, gt_tensor target,
                                              gt_reduction reduction) {
  return op_apply(&(op_call){.op = &BCE, .in = {logits, target}, .attributes = &reduction});
}
