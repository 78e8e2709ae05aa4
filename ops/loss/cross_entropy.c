/* Cross entropy. Each shard of the classes summarises its rows, boxing gathers the summaries, and a
 * second op merges them. So split logits never move. */
#include "engine/autograd/region.h"
#include "engine/autograd/tape.h"
#include "ops/loss/loss.h"
#include "runtime/options.h"

enum { LOGITS, LABELS, WEIGHTS, MERGED, LOSS_GRADIENT }; /* the inputs */

#define ENTROPY_OP(op_name, count)                                                                 \
  .name = (op_name), .operands = "logits,labels,class_weights,statistics,gradient",                \
  .inputs = (count), .optional = INPUT(WEIGHTS),                                                   \
  .attribute_bytes = sizeof(gt_cross_entropy_options)

bool cross_entropy_read_options(const char *caller, gt_cross_entropy_options *chosen,
                                const gt_cross_entropy_options *options) {
  if (!options_read(caller, chosen, sizeof *chosen, options) ||
      !loss_check_reduction(caller, chosen->reduction))
    return false;
  if (!chosen->use_ignore_index)
    chosen->ignore_index = GT_IGNORED_LABEL;
  return (chosen->label_smoothing >= 0 && chosen->label_smoothing <= 1) ||
         gt_fail("%s: label_smoothing must be from 0 to 1, not %g", caller,
                 chosen->label_smoothing);
}

static class_shard shard_of(const op_run *run, array *logits, array *labels) {
  const gt_cross_entropy_options *options = run->attributes;
  int64_t last = run->in_shape[LOGITS].ndim - 1;
  *logits = array_rows(run->in[LOGITS]);
  *labels = array_flat(run->in[LABELS]);
  return (class_shard){.logits = logits,
                       .labels = labels,
                       .weights = run->in[WEIGHTS],
                       .first_class = run->in_box[LOGITS].offset[last],
                       .classes = run->in_shape[LOGITS].dims[last],
                       .ignored_label = options->ignore_index,
                       .smoothing = options->label_smoothing};
}

static bool summary_infer(const op_call *call, layout_rule *rule) {
  (void)call;
  rule_operand *logits = &rule->in[LOGITS];
  int64_t last = logits->shape.ndim - 1;
  logits->pinned = true;
  rule->out[0].dtype = dtype_compute(logits->dtype);
  rule->out[0].per_shard = 1U << last;
  rule->out[0].shape.dims[last] = layout_shards(&logits->layout, last) * SUMMARY_FIELDS;
  return true;
}

static void summary_run(const op_run *run) {
  array logits;
  array labels;
  array summary = array_rows(run->out[0]);
  kernel_cross_entropy(run->device, &(cross_entropy_args){.shard = shard_of(run, &logits, &labels),
                                                          .summary = &summary});
}

static const op SUMMARY = {ENTROPY_OP("cross_entropy_summary", 3), .internal = true,
                           .factors = "...c,...,c->...c", .infer = summary_infer,
                           .run = summary_run};

static bool merge_infer(const op_call *call, layout_rule *rule) {
  (void)call;
  gt_shape *merged = &rule->out[ROW_MERGED].shape;
  merged->dims[merged->ndim - 1] = 2;
  return true;
}

static void merge_run(const op_run *run) {
  array loss = array_flat(run->out[ROW_LOSS]);
  array weight = array_flat(run->out[ROW_WEIGHT]);
  array merged = array_rows(run->out[ROW_MERGED]);
  array rows = array_rows(run->in[0]);
  array summaries = array_dense(
      rows.data, rows.dtype, rows.device,
      &GT_SHAPE(rows.shape.dims[0], rows.shape.dims[1] / SUMMARY_FIELDS, SUMMARY_FIELDS));
  kernel_cross_entropy_merge(run->device,
                             &(cross_entropy_merge_args){&summaries, &loss, &weight, &merged});
}

static const op MERGE = {.name = "cross_entropy_merge",
                         .operands = "summaries",
                         .inputs = 1,
                         .internal = true,
                         .factors = "...s->...,...,...s",
                         .whole = "s",
                         .infer = merge_infer,
                         .run = merge_run};

bool cross_entropy_merge(gt_tensor summaries, gt_tensor *outputs) {
  return op_apply_all(&(op_call){.op = &MERGE, .in = {summaries}}, outputs);
}

gt_tensor cross_entropy_reduce(const gt_tensor *rows, gt_reduction reduction) {
  if (reduction == GT_REDUCE_NONE)
    return rows[ROW_LOSS];
  const gt_tensor total = gt_sum(rows[ROW_LOSS], GT_ALL_DIMS, false);
  return reduction == GT_REDUCE_SUM
             ? total
             : loss_mean(total, gt_sum(rows[ROW_WEIGHT], GT_ALL_DIMS, false));
}

static bool gradient_infer(const op_call *call, layout_rule *rule) {
  (void)call;
  rule->in[LOGITS].pinned = true;
  return true;
}

static void gradient_run(const op_run *run) {
  array logits;
  array labels;
  array merged = array_rows(run->in[MERGED]);
  array loss_gradient = array_flat(run->in[LOSS_GRADIENT]);
  array gradient = array_rows(run->out[0]);
  kernel_cross_entropy_backward(run->device,
                                &(cross_entropy_backward_args){shard_of(run, &logits, &labels),
                                                               &merged, &loss_gradient, &gradient});
}

static const op GRADIENT = {ENTROPY_OP("cross_entropy_backward", 5),
                            .internal = true,
                            .factors = "...c,...,c,...s,...->...c",
                            .whole = "s",
                            .infer = gradient_infer,
                            .run = gradient_run};

static bool rows_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  (void)dtypes;
  op_call summary = *call;
  summary.op = &SUMMARY;
  return cross_entropy_merge(op_apply(&summary), outputs);
}

static void rows_backward(op_backward *pass) {
  pass->din[LOGITS] =
      op_apply(&(op_call){.op = &GRADIENT,
                          .in = {pass->in[LOGITS], pass->in[LABELS], pass->in[WEIGHTS],
                                 pass->out[ROW_MERGED], pass->dout[ROW_LOSS]},
                          .attributes = pass->attributes});
}

static const op ROWS = {ENTROPY_OP("cross_entropy_rows", 3),
                        .internal = true,
                        .compose = rows_compose,
                        .backward = rows_backward,
                        .saves =
                            INPUT(LOGITS) | INPUT(LABELS) | INPUT(WEIGHTS) | OUTPUT(ROW_MERGED),
                        .no_gradient = INPUT(WEIGHTS) | OUTPUT(ROW_WEIGHT) | OUTPUT(ROW_MERGED)};

static bool entropy_fits(const op_call *call, const gt_dtype *dtypes) {
  gt_shape rows = gt_shape_of(call->in[LOGITS]);
  gt_shape labels = gt_shape_of(call->in[LABELS]);
  if (!dtype_is_float(dtypes[LOGITS]) || !dtype_is_index(dtypes[LABELS]))
    return op_refuse(call, "Use gt_cast", "it takes float logits and i32 or i64 labels");
  rows.ndim--;
  if (rows.ndim < 0 || !shape_equal(&rows, &labels))
    return op_refuse(call, "The classes are the last dimension",
                     "there must be a label for each row of logits");
  gt_shape classes = GT_SHAPE(rows.dims[rows.ndim]);
  gt_shape weights = dtypes[WEIGHTS] ? gt_shape_of(call->in[WEIGHTS]) : classes;
  return shape_equal(&weights, &classes) ||
         op_refuse(call, NULL, "there must be a weight for each class");
}

/* A loss that was worked out from the layer sends its gradient past the logits. This op follows it,
 * and sends the gradient through them instead if by then a hook watches them. */
enum { FUSED_LOSS, FIRST_OPERAND };

static unsigned way_not_taken(const node *n) {
  const node *step = n->edges[FIRST_OPERAND + LOGITS].node;
  while (step && !step->hooks && !step->op->starts_origin)
    step = step->edges[0].node;
  return step && step->hooks ? INPUT(FUSED_LOSS) : INPUT(FIRST_OPERAND + LOGITS);
}

static void either_way_backward(op_backward *pass) {
  const gt_tensor *in = pass->in + FIRST_OPERAND;
  pass->din[FUSED_LOSS] = pass->dout[0];
  if (!pass->needs[FIRST_OPERAND + LOGITS])
    return;
  gt_cross_entropy_options options = *(const gt_cross_entropy_options *)pass->attributes;
  options.size = sizeof options;
  options.class_weights = in[WEIGHTS];
  const gt_tensor logits = gt_contiguous(in[LOGITS]);
  gt_set_requires_grad(logits, true);
  gt_set_grad_enabled(true);
  gt_tensor loss = gt_cross_entropy(logits, in[LABELS], &options);
  gt_set_grad_enabled(false);
  gt_gradients(&loss, 1, &logits, 1, &pass->din[FIRST_OPERAND + LOGITS],
               GT_OPTIONS(gt_gradients_options, .output_gradients = pass->dout));
}

static const op EITHER_WAY = {.name = "cross_entropy",
                              .inputs = FIRST_OPERAND + 3,
                              .attribute_bytes = sizeof(gt_cross_entropy_options),
                              .backward = either_way_backward,
                              .unused_inputs = way_not_taken,
                              .saves = (INPUT(LOGITS) | INPUT(LABELS) | INPUT(WEIGHTS))
                                       << FIRST_OPERAND,
                              .no_gradient = INPUT(FIRST_OPERAND + WEIGHTS),
                              .internal = true};

static void record_either_way(const op_call *call, gt_tensor loss) {
  tensor *inputs[] = {handle_peek(loss), handle_peek(call->in[LOGITS]),
                      handle_peek(call->in[LABELS]), handle_peek(call->in[WEIGHTS])};
  if (inputs[FUSED_LOSS] && tape_wants(&EITHER_WAY, inputs))
    tape_record(&EITHER_WAY, call->attributes, inputs, NULL,
                (tensor *[MOST_OUTPUTS]){inputs[FUSED_LOSS]});
}

static bool entropy_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  const gt_cross_entropy_options *options = call->attributes;
  if (!entropy_fits(call, dtypes))
    return false;
  const tensor *logits = handle_peek(call->in[LOGITS]);
  const origin *layer = origin_layer_of(logits, running_region, tape_recording);
  if (layer) {
    recipe_make_optional(logits->value.memory);
    outputs[0] = cross_entropy_of_layer(logits->fusion.origin, layer, call->in[LABELS], options);
    record_either_way(call, outputs[0]);
    origin_forget(logits->value.layout.placement);
    return true;
  }
  op_call by_row = *call;
  by_row.op = &ROWS;
  by_row.in[LOGITS] = without_partial("cross_entropy", call->in[LOGITS]);
  /* The logits alone must decide how many shards of classes there are. */
  if (dtypes[WEIGHTS])
    by_row.in[WEIGHTS] =
        convert_layout("cross_entropy", as_dtype(call->in[WEIGHTS], dtype_compute(dtypes[LOGITS])),
                       layout_along(call->in[LOGITS], gt_shape_of(call->in[LABELS]).ndim));
  gt_tensor rows[MOST_OUTPUTS];
  op_apply_all(&by_row, rows);
  outputs[0] = cross_entropy_reduce(rows, options->reduction);
  return true;
}

static const op CROSS_ENTROPY = {
    ENTROPY_OP("cross_entropy", 3),
    .rule_text = "split classes move four statistics for each row and shard; split rows give P",
    .compose = entropy_compose, .widens = true, .no_gradient = INPUT(WEIGHTS)};

gt_tensor gt_cross_entropy(gt_tensor logits, gt_tensor labels,
                           const gt_cross_entropy_options *options) {
  gt_cross_entropy_options chosen;
  if (!cross_entropy_read_options("cross_entropy", &chosen, options))
    return FAILED;
  loss_count_tokens(labels);
  return op_apply(&(op_call){
      .op = &CROSS_ENTROPY, .in = {logits, labels, chosen.class_weights}, .attributes = &chosen});
}
