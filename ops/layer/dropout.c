/* Dropout. The gradient draws the mask again, so nothing is saved. */
#include "engine/random.h"
#include "ops/common.h"

typedef struct mask {
  double probability;
  random_key key;
} mask;

static bool dropout_infer(const op_call *call, layout_rule *rule) {
  return require_floats(call, rule, INPUT(0));
}

static void dropout_run(const op_run *run) {
  const mask *m = run->attributes;
  kernel_dropout(run->device, &(dropout_args){run->out[0], run->in[0], m->probability, m->key,
                                              output_position(run)});
}

static void dropout_backward(op_backward *pass) {
  pass->din[0] =
      op_apply(&(op_call){.op = pass->op, .in = {pass->dout[0]}, .attributes = pass->attributes});
}

static const op DROPOUT = {.name = "dropout",
                           .operands = "x",
                           .inputs = 1,
                           .attribute_bytes = sizeof(mask),
                           .compared_bytes = offsetof(mask, key.replay),
                           .factors = "...->...",
                           .linear = "0",
                           .infer = dropout_infer,
                           .run = dropout_run,
                           .backward = dropout_backward};

gt_tensor gt_dropout(gt_tensor x, double probability) {
  const tensor *t = handle_resolve("dropout", x);
  if (!t)
    return FAILED;
  if (!(probability >= 0 && probability <= 1)) {
    gt_fail("dropout: the probability must be from 0 to 1, not %g", probability);
    return FAILED;
  }
  /* A cast to the same dtype shares the memory until one of the two is written. */
  if (probability == 0 && dtype_is_float(t->value.local.dtype))
    return gt_cast(x, t->value.local.dtype);
  mask m = {probability, random_next_key(t->value.layout.placement)};
  return op_apply(&(op_call){.op = &DROPOUT, .in = {x}, .attributes = &m});
}
