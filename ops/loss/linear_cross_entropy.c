/* A linear layer and its cross entropy, with no logits stored. A sum over unsplit classes takes one
 * pass, which works out the gradients too, so that backward only scales them. Otherwise a row's
 * gradient is not known until later, and backward works the logits out again. */
#include "autocast/autocast.h"
#include "engine/autograd/region.h"
#include "engine/autograd/tape.h"
#include "engine/origin.h"
#include "ops/elementwise/map.h"
#include "ops/loss/logit_chunks.h"
#include "ops/loss/loss.h"

enum { TOTAL, FIRST_GRADIENT }; /* the outputs of one pass */

#define PROJECTION_OP(op_name, count)                                                              \
  .name = (op_name), .operands = "x,weight,bias,labels,class_weights,statistics,gradient",         \
  .inputs = (count), .optional = INPUT(BIAS) | INPUT(CLASS_WEIGHTS),                               \
  .attribute_bytes = sizeof(projection), .compared_bytes = sizeof(projection),                     \
  .planned_bytes = offsetof(projection, ignored_label)

static bool infer_inputs(const op_call *call, layout_rule *rule) {
  gt_shape rows = rule->in[X].shape;
  rows.ndim--;
  if (!shape_equal(&rows, &rule->in[LABELS].shape))
    return op_refuse(call, NULL, "there must be a label for each row of x");
  if (rule->in[CLASS_WEIGHTS].dtype)
    rule->in[CLASS_WEIGHTS].dtype = dtype_compute(rule->in[X].dtype);
  return require_floats(call, rule, INPUT(X) | INPUT(WEIGHT) | INPUT(BIAS)) &&
         require_indices(call, rule, LABELS);
}

static void infer_gradients(const op_call *call, const layout_rule *rule, rule_operand *out) {
  const projection *p = call->attributes;
  const gt_dtype dtype = rule->in[X].dtype;
  for (int i = X; i <= BIAS; i++)
    out[i].dtype = !p->needs[i] ? GT_DTYPE_DEFAULT : i == X ? dtype : dtype_compute(dtype);
}

static bool one_pass_infer(const op_call *call, layout_rule *rule) {
  rule->out[TOTAL].dtype = dtype_compute(rule->in[X].dtype);
  infer_gradients(call, rule, rule->out + FIRST_GRADIENT);
  return infer_inputs(call, rule);
}

static void one_pass_run(const op_run *run) {
  enum { LOSS = SUMMARY_FIELDS, SHARE, LSE_AND_MASS, FIELDS = LSE_AND_MASS + 2 };
  const int64_t rows = array_count(run->in[LABELS]);
  const array total = array_flat(run->out[TOTAL]);
  global memory = {0};
  if (!global_allocate(&memory, &GT_SHAPE(FIELDS, rows), total.dtype, run->device))
    return;
  const gt_shape shapes[] = {[0] = GT_SHAPE(rows, 1, SUMMARY_FIELDS),
                             [LOSS] = GT_SHAPE(rows),
                             [SHARE] = GT_SHAPE(rows),
                             [LSE_AND_MASS] = GT_SHAPE(rows, 2)};
  array parts[LSE_AND_MASS + 1];
  for (int i = 0; i <= LSE_AND_MASS; i++)
    parts[i] = array_dense(array_slice(&memory.local, 0, i, 1, 1).data, total.dtype, run->device,
                           &shapes[i]);
  const array summaries = array_rows(parts);
  project_in_chunks(run, &summaries, run->out + FIRST_GRADIENT);
  kernel_cross_entropy_merge(
      run->device,
      &(cross_entropy_merge_args){parts, &parts[LOSS], &parts[SHARE], &parts[LSE_AND_MASS]});
  kernel_reduce(run->device, &(reduce_args){REDUCE_SUM, &total, &parts[LOSS]});
  global_release(&memory);
}

static void one_pass_backward(op_backward *pass) {
  for (int i = X; i <= BIAS; i++)
    if (pass->needs[i])
      pass->din[i] =
          (i == X ? gt_mul : mul_by_finite)(pass->out[FIRST_GRADIENT + i], pass->dout[TOTAL]);
}

#define GRADIENTS                                                                                  \
  (OUTPUT(FIRST_GRADIENT + X) | OUTPUT(FIRST_GRADIENT + WEIGHT) | OUTPUT(FIRST_GRADIENT + BIAS))
static const op ONE_PASS = {
    PROJECTION_OP("linear_cross_entropy", 5),
    .factors = "...k,ck,c,...,c->,...k,ck,c",
    .whole = "ck",
    .rule_text = "with c or k split, or no reduction, it runs as linear and then cross_entropy",
    .remedy = "The weight is [classes, in]",
    .infer = one_pass_infer,
    .run = one_pass_run,
    .backward = one_pass_backward,
    .saves = GRADIENTS,
    .is_layer_loss = true,
    .no_gradient = INPUT(CLASS_WEIGHTS) | GRADIENTS};

static bool summary_infer(const op_call *call, layout_rule *rule) {
  rule_operand *out = &rule->out[0];
  const int64_t last = out->shape.ndim - 1;
  rule->in[X].pinned = rule->in[WEIGHT].pinned = true;
  out->dtype = dtype_compute(rule->in[X].dtype);
  out->per_shard = 1U << last;
  out->shape.dims[last] = layout_shards(&rule->in[WEIGHT].layout, 0) * SUMMARY_FIELDS;
  return infer_inputs(call, rule);
}

static void summary_run(const op_run *run) {
  const array summaries = array_rows(run->out[0]);
  project_in_chunks(run, &summaries, (const array * [BIAS + 1]){0});
}

static const op SUMMARY = {PROJECTION_OP("linear_cross_entropy_summary", 5),
                           .internal = true,
                           .factors = "...k,ck,c,...,c->...c",
                           .whole = "k",
                           .infer = summary_infer,
                           .run = summary_run};

static bool gradient_infer(const op_call *call, layout_rule *rule) {
  rule->in[X].pinned = rule->in[WEIGHT].pinned = true;
  infer_gradients(call, rule, rule->out);
  return infer_inputs(call, rule);
}

static void gradient_run(const op_run *run) {
  project_in_chunks(run, NULL, run->out);
}

static const op GRADIENT = {PROJECTION_OP("linear_cross_entropy_backward", 7),
                            .internal = true,
                            .factors = "...k,ck,c,...,c,...s,...->...k,ck,c",
                            .whole = "ks",
                            .infer = gradient_infer,
                            .run = gradient_run};

static bool two_passes_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  (void)dtypes;
  op_call summary = *call;
  summary.op = &SUMMARY;
  return cross_entropy_merge(op_apply(&summary), outputs);
}

static void two_passes_backward(op_backward *pass) {
  op_call call = {.op = &GRADIENT, .attributes = pass->attributes};
  gt_tensor gradients[MOST_OUTPUTS];
  memcpy(call.in, pass->in, MERGED * sizeof *call.in);
  call.in[MERGED] = pass->out[ROW_MERGED];
  call.in[ROW_GRADIENT] = pass->dout[ROW_LOSS];
  op_apply_all(&call, gradients);
  for (int i = X; i <= BIAS; i++)
    if (pass->needs[i])
      pass->din[i] = gradients[i];
}

static const op TWO_PASSES = {PROJECTION_OP("linear_cross_entropy_rows", 5),
                              .internal = true,
                              .compose = two_passes_compose,
                              .backward = two_passes_backward,
                              .is_layer_loss = true,
                              .saves = (INPUT(MERGED) - 1) | OUTPUT(ROW_MERGED),
                              .no_gradient =
                                  INPUT(CLASS_WEIGHTS) | OUTPUT(ROW_WEIGHT) | OUTPUT(ROW_MERGED)};

static gt_tensor reduce_total(gt_tensor total, gt_tensor labels,
                              const gt_cross_entropy_options *options) {
  if (options->reduction != GT_REDUCE_MEAN || gt_is_null(total))
    return total;
  const gt_tensor counted = gt_ne(labels, gt_integer(options->ignore_index));
  gt_tensor weights = counted;
  if (!handle_is_none(options->class_weights)) {
    const gt_tensor table = gt_unsqueeze(gt_detach(options->class_weights), 1);
    const gt_tensor chosen = gt_embedding(table, gt_where(counted, labels, gt_integer(0)));
    weights = gt_where(counted, gt_squeeze(chosen, GT_DIMS(-1)), gt_integer(0));
  }
  return loss_mean(total, gt_sum(as_dtype(weights, gt_dtype_of(total)), GT_ALL_DIMS, false));
}

/* The fused form is never in FP8, and the layout must not decide the precision. */
static gt_tensor linear_without_fp8(gt_tensor x, gt_tensor weight) {
  const autocast_state outer = autocast;
  memset(autocast.fp8, 0, sizeof autocast.fp8);
  const gt_tensor logits = gt_linear(x, weight, GT_NONE);
  autocast = outer;
  return logits;
}

gt_tensor gt_linear_cross_entropy(gt_tensor x, gt_tensor weight, gt_tensor labels,
                                  const gt_cross_entropy_options *options) {
  gt_cross_entropy_options chosen;
  if (!cross_entropy_read_options(ONE_PASS.name, &chosen, options) ||
      !handle_resolve(ONE_PASS.name, x) || !handle_resolve(ONE_PASS.name, weight))
    return FAILED;
  gt_scope scope = gt_scope_begin();
  if (chosen.reduction == GT_REDUCE_NONE || is_split_along(weight, ~(dim_set)0) ||
      is_split_along(x, 1U << max64(gt_shape_of(x).ndim - 1, 0)))
    return gt_scope_return(scope, gt_cross_entropy(linear_without_fp8(x, weight), labels, options));
  loss_count_tokens(labels);
  const projection p = {
      {tape_recording && gt_requires_grad(x), tape_recording && gt_requires_grad(weight)},
      .ignored_label = chosen.ignore_index,
      .smoothing = chosen.label_smoothing};
  const gt_tensor total = op_apply(&(op_call){
      .op = &ONE_PASS, .in = {x, weight, GT_NONE, labels, chosen.class_weights}, .attributes = &p});
  return gt_scope_return(scope, reduce_total(total, labels, &chosen));
}

static gt_shape rows_of(const origin *step) {
  gt_shape rows = step->shape;
  rows.dims[--rows.ndim] = 0;
  return rows;
}

/* A label for each row of the layer. Those that a slice left out are ignored. */
static gt_tensor labels_for_layer(const origin *step, gt_tensor labels, int64_t ignored) {
  for (; step->before; step = step->before) {
    const int64_t dim = step->slice_dim;
    labels = dim < 0
                 ? gt_reshape(labels, rows_of(step->before))
                 : gt_pad(as_dtype(labels, GT_I64), dim, step->slice_start,
                          step->before->shape.dims[dim] - step->slice_start - step->shape.dims[dim],
                          (double)ignored);
  }
  return labels;
}

static gt_tensor losses_for_logits(const origin *step, gt_tensor losses) {
  if (!step->before)
    return losses;
  losses = losses_for_logits(step->before, losses);
  const int64_t dim = step->slice_dim;
  return dim < 0 ? gt_reshape(losses, rows_of(step))
                 : gt_slice(losses, dim, step->slice_start,
                            step->slice_start + step->shape.dims[dim], 1);
}

/* The op takes the layer's inputs as the layer took them, so none is cast or boxed again. */
static bool apply_to_layer(op_call *call, const origin *layer, gt_tensor *outputs) {
  tensor *inputs[MOST_INPUTS] = {0};
  const global *used[MOST_INPUTS] = {0};
  for (int i = 0; i < call->op->inputs; i++) {
    inputs[i] = i <= BIAS ? layer->inputs[i] : handle_peek(call->in[i]);
    used[i] = !inputs[i] ? NULL : i <= BIAS ? &layer->used[i] : &inputs[i]->value;
    if (i <= BIAS && inputs[i]) {
      const global value = global_share(used[i]);
      call->in[i] = handle_create(tensor_create_view(&value, inputs[i]));
    }
  }
  if (!op_apply_all(call, outputs))
    return false;
  tensor *results[MOST_OUTPUTS];
  for (int o = 0; o < MOST_OUTPUTS; o++)
    results[o] = handle_peek(outputs[o]);
  if (tape_wants(call->op, inputs))
    tape_record(call->op, call->attributes, inputs, used, results);
  return true;
}

gt_tensor cross_entropy_of_layer(const origin *logits, const origin *layer, gt_tensor labels,
                                 const gt_cross_entropy_options *options) {
  const gt_layout *weight = &layer->used[WEIGHT].layout;
  region_forget_logits(weight->placement);
  const bool takes_two = options->reduction == GT_REDUCE_NONE || layout_has(weight, GT_S(0));
  projection p = {.ignored_label = options->ignore_index, .smoothing = options->label_smoothing};
  for (int i = X; i <= BIAS; i++)
    p.needs[i] = tape_recording && layer->inputs[i] && tensor_requires_grad(layer->inputs[i]);
  op_call call = {.op = takes_two ? &TWO_PASSES : &ONE_PASS, .attributes = &p};
  call.in[LABELS] = labels_for_layer(logits, labels, options->ignore_index);
  call.in[CLASS_WEIGHTS] = options->class_weights;
  gt_tensor outputs[MOST_OUTPUTS];
  if (!apply_to_layer(&call, layer, outputs))
    return FAILED;
  if (!takes_two)
    return reduce_total(outputs[TOTAL], labels, options);
  if (options->reduction == GT_REDUCE_NONE)
    return gt_contiguous(losses_for_logits(logits, outputs[ROW_LOSS]));
  return cross_entropy_reduce(outputs, options->reduction);
}
