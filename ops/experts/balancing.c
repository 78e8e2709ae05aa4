/* Each expert's count of tokens, and the loss that evens those out. */
#include "ops/elementwise/map.h"
#include "ops/shaping/compose.h"

static bool tally_infer(const op_call *call, layout_rule *rule) {
  operand_number_factors(&rule->in[0]);
  operand_follow(&rule->in[1], &rule->in[0]);
  rule->out[0] =
      (rule_operand){.dtype = GT_I64, .shape = GT_SHAPE(*(const int64_t *)call->attributes)};
  return true;
}

static void tally_run(const op_run *run) {
  const array choices = array_flat(run->in[0]);
  const array ones = array_flat(run->in[1]);
  array_fill(run->out[0], 0);
  kernel_scatter_add(run->device, &(scatter_add_args){.table = run->out[0],
                                                      .index = &choices,
                                                      .values = &ones,
                                                      .limit = array_count(run->out[0])});
}

/* Unlike gt_bincount it takes any shape, so uneven shards need no exchange to become a vector. */
static gt_tensor tally(const char *caller, gt_tensor choices, int64_t experts) {
  static const op TALLY = {.name = "expert_counts",
                           .operands = "choices,ones",
                           .inputs = 2,
                           .attribute_bytes = sizeof experts,
                           .planned_bytes = sizeof experts,
                           .compared_bytes = sizeof experts,
                           .infer = tally_infer,
                           .run = tally_run,
                           .internal = true};
  choices = without_partial(caller, choices);
  const gt_tensor ones = gt_ones(gt_shape_of(choices), GT_I64, gt_layout_of(choices));
  return op_apply(&(op_call){.op = &TALLY, .in = {choices, ones}, .attributes = &experts});
}

static bool choices_check(const op_call *call, gt_tensor choices, int64_t experts) {
  const gt_shape shape = gt_shape_of(choices);
  if (!dtype_is_index(gt_dtype_of(choices)))
    return op_refuse(call, "Use gt_cast", "choices must be i32 or i64");
  return experts > 0 || (experts == 0 && shape_count(&shape) == 0) ||
         op_refuse(call, NULL, "there must be an expert to choose");
}

static bool counts_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  (void)dtypes;
  const int64_t experts = *(const int64_t *)call->attributes;
  if (!choices_check(call, call->in[0], experts))
    return false;
  outputs[0] = tally(call->op->name, call->in[0], experts);
  return true;
}

gt_tensor gt_expert_counts(gt_tensor choices, int64_t experts) {
  static const op COUNTS = {
      COMPOSED("expert_counts", "choices", 1, 1, counts_compose, "a split gives P")};
  return op_apply(&(op_call){.op = &COUNTS, .in = {choices}, .attributes = &experts});
}

static bool loss_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  gt_shape tokens = gt_shape_of(call->in[0]);
  gt_shape choosers = gt_shape_of(call->in[1]);
  const double choices = (double)shape_count(&choosers);
  if (!dtype_is_float(dtypes[0]))
    return op_refuse(call, "Use gt_cast", "the probabilities must be floats");
  if (tokens.ndim-- == 0 || choosers.ndim-- == 0 || !shape_equal(&tokens, &choosers))
    return op_refuse(call, NULL, "it takes probabilities [..., experts] and choices [..., k]");
  const int64_t experts = gt_size(call->in[0], -1);
  if (!choices_check(call, call->in[1], experts))
    return false;
  const gt_dtype dtype = dtype_compute(dtypes[0]);
  const gt_tensor counts =
      without_partial(call->op->name, tally(call->op->name, call->in[1], experts));
  const double scale = choices > 0 ? (double)experts / choices / (double)shape_count(&tokens) : 0;
  const gt_tensor factors = gt_mul(gt_cast(counts, dtype), gt_scalar(scale));
  outputs[0] = sum_in_parts(mul_by_finite(as_dtype(call->in[0], dtype), factors), GT_ALL_DIMS);
  return true;
}

gt_tensor gt_load_balancing_loss(gt_tensor probabilities, gt_tensor choices) {
  static const op LOSS = {COMPOSED("load_balancing_loss", "probabilities,choices", 2, 2,
                                   loss_compose, "it reduces the counts; a split then gives P")};
  return op_apply(&(op_call){.op = &LOSS, .in = {probabilities, choices}});
}
