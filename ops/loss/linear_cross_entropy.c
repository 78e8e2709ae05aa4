/* An output projection and its cross entropy. It takes a few rows at a time: their logits become
 * their gradients in place, and go straight into the gradients of x and the weight. The backward
 * pass only scales those. */
#include "engine/autograd/tape.h"
#include "ops/elementwise/map.h"
#include "ops/loss/loss.h"

enum { X, WEIGHT, LABELS, CLASS_WEIGHTS }; /* the inputs */
enum { LOSS, TOTAL_WEIGHT, DX, DWEIGHT };  /* the outputs */

/* Fewer rows would make thin products, and would pass over the weight's gradient more often. */
int64_t logit_chunk_bytes = 448 << 20;
enum { CHUNK_ROW_MULTIPLE = 256 };

typedef struct projection {
  int32_t needs_dx, needs_dweight;
  int64_t ignored_label; /* the plan does not depend on it or the rest */
  double smoothing;
} projection;

static bool projection_infer(const op_call *call, layout_rule *rule) {
  const projection *p = call->attributes;
  gt_shape rows = rule->in[X].shape;
  gt_dtype compute = dtype_compute(rule->in[X].dtype);
  rows.ndim--;
  if (!shape_equal(&rows, &rule->in[LABELS].shape))
    return op_refuse(call, NULL, "there must be a label for each row of x");
  if (rule->in[CLASS_WEIGHTS].dtype)
    rule->in[CLASS_WEIGHTS].dtype = compute;
  rule->out[LOSS].dtype = rule->out[TOTAL_WEIGHT].dtype = compute;
  rule->out[DX].dtype = p->needs_dx ? rule->in[X].dtype : GT_DTYPE_DEFAULT;
  rule->out[DWEIGHT].dtype = p->needs_dweight ? compute : GT_DTYPE_DEFAULT;
  return require_floats(call, rule, INPUT(X) | INPUT(WEIGHT)) &&
         require_indices(call, rule, LABELS);
}

static array some_rows(const array *a, int64_t first, int64_t count) {
  return array_slice(a, 0, first, count, 1);
}

/* `logits` has room for the rows from `first` on, and `summary` is theirs. */
static void project_chunk(const op_run *run, int64_t first, const array *logits,
                          const array *summary) {
  const projection *p = run->attributes;
  int64_t count = logits->shape.dims[0];
  array all_x = array_rows(run->in[X]);
  array all_labels = array_flat(run->in[LABELS]);
  array x = some_rows(&all_x, first, count);
  array labels = some_rows(&all_labels, first, count);
  array transposed = array_transpose(run->in[WEIGHT], 0, 1);
  class_shard shard = {.logits = logits,
                       .labels = &labels,
                       .weights = run->in[CLASS_WEIGHTS],
                       .classes = logits->shape.dims[1],
                       .ignored_label = p->ignored_label,
                       .smoothing = p->smoothing};
  kernel_matmul(run->device, &(matmul_args){.out = logits, .a = &x, .b = &transposed});
  kernel_cross_entropy(
      run->device,
      &(cross_entropy_args){shard, summary, p->needs_dx || p->needs_dweight ? logits : NULL});
  if (p->needs_dx) {
    array all_dx = array_rows(run->out[DX]);
    array dx = some_rows(&all_dx, first, count);
    kernel_matmul(run->device, &(matmul_args){.out = &dx, .a = logits, .b = run->in[WEIGHT]});
  }
  if (p->needs_dweight)
    kernel_weight_gradient(run->device,
                           &(weight_gradient_args){run->out[DWEIGHT], NULL, logits, &x, first > 0});
}

static void sum_rows(const array *rows, const array *total) {
  array out = array_flat(total);
  kernel_reduce(rows->device, &(reduce_args){.function = REDUCE_SUM, .out = &out, .in = rows});
}

/* `statistics` is [SUMMARY_FIELDS + 4, rows], with the summaries at its start. */
static void total_losses(const op_run *run, const array *statistics) {
  int64_t rows = statistics->shape.dims[1];
  array parts[] = {some_rows(statistics, SUMMARY_FIELDS, 1),
                   some_rows(statistics, SUMMARY_FIELDS + 1, 1),
                   some_rows(statistics, SUMMARY_FIELDS + 2, 2)};
  array summaries = array_dense(statistics->data, statistics->dtype, run->device,
                                &GT_SHAPE(rows, 1, SUMMARY_FIELDS));
  array loss = array_flat(&parts[0]);
  array weight = array_flat(&parts[1]);
  array merged = array_dense(parts[2].data, statistics->dtype, run->device, &GT_SHAPE(rows, 2));
  kernel_cross_entropy_merge(run->device,
                             &(cross_entropy_merge_args){&summaries, &loss, &weight, &merged});
  sum_rows(&loss, run->out[LOSS]);
  sum_rows(&weight, run->out[TOTAL_WEIGHT]);
}

static int64_t rows_in_chunk(int64_t rows, int64_t row_bytes) {
  int64_t chunks =
      ceil_div(rows, max64(logit_chunk_bytes / max64(row_bytes, 1), CHUNK_ROW_MULTIPLE));
  int64_t even = ceil_div(rows, max64(chunks, 1));
  return min64(rows, ceil_div(even, CHUNK_ROW_MULTIPLE) * CHUNK_ROW_MULTIPLE);
}

static void projection_run(const op_run *run) {
  int64_t rows = array_count(run->in[LABELS]);
  int64_t classes = run->in[WEIGHT]->shape.dims[0];
  gt_dtype dtype = run->in[X]->dtype;
  int64_t chunk = rows_in_chunk(rows, classes * (int64_t)gt_dtype_size(dtype));
  global logits = {0};
  global statistics = {0};
  if (global_allocate(&logits, &GT_SHAPE(chunk, classes), dtype, run->device) &&
      global_allocate(&statistics, &GT_SHAPE(SUMMARY_FIELDS + 4, rows), dtype_compute(dtype),
                      run->device)) {
    array summaries = array_dense(statistics.local.data, statistics.local.dtype, run->device,
                                  &GT_SHAPE(rows, SUMMARY_FIELDS));
    int64_t first = 0;
    do { /* once even with no rows, which zeros the weight's gradient */
      int64_t count = min64(chunk, rows - first);
      array some_logits = some_rows(&logits.local, 0, count);
      array summary = some_rows(&summaries, first, count);
      project_chunk(run, first, &some_logits, &summary);
      first += count;
    } while (first < rows);
    total_losses(run, &statistics.local);
  }
  global_release(&logits);
  global_release(&statistics);
}

static void projection_backward(op_backward *pass) {
  gt_tensor scale = pass->dout[LOSS];
  if (pass->needs[X])
    pass->din[X] = gt_mul(pass->out[DX], scale);
  if (pass->needs[WEIGHT])
    pass->din[WEIGHT] = mul_by_finite(pass->out[DWEIGHT], scale);
}

static const op PROJECTION = {
    .name = "linear_cross_entropy",
    .operands = "x,weight,labels,class_weights",
    .inputs = 4,
    .optional = INPUT(CLASS_WEIGHTS),
    .attribute_bytes = sizeof(projection),
    .planned_bytes = offsetof(projection, ignored_label),
    .compared_bytes = sizeof(projection),
    .factors = "...k,ck,...,c->,,...k,ck",
    .whole = "ck",
    .rule_text = "with c or k split, or no reduction, it runs as linear and then cross_entropy",
    .remedy = "The weight is [classes, in]",
    .infer = projection_infer,
    .run = projection_run,
    .backward = projection_backward,
    .saves = OUTPUT(DX) | OUTPUT(DWEIGHT),
    .no_gradient = INPUT(CLASS_WEIGHTS) | OUTPUT(TOTAL_WEIGHT) | OUTPUT(DX) | OUTPUT(DWEIGHT)};

gt_tensor gt_linear_cross_entropy(gt_tensor x, gt_tensor weight, gt_tensor labels,
                                  const gt_cross_entropy_options *options) {
  gt_cross_entropy_options chosen;
  if (!cross_entropy_read_options(PROJECTION.name, &chosen, options) ||
      !handle_resolve(PROJECTION.name, x) || !handle_resolve(PROJECTION.name, weight))
    return FAILED;
  gt_scope scope = gt_scope_begin();
  if (chosen.reduction == GT_REDUCE_NONE || is_split_along(weight, ~(dim_set)0) ||
      is_split_along(x, 1U << max64(gt_shape_of(x).ndim - 1, 0)))
    return gt_scope_return(scope, gt_cross_entropy(gt_linear(x, weight, GT_NONE), labels, options));
  projection p = {tape_recording && gt_requires_grad(x), tape_recording && gt_requires_grad(weight),
                  chosen.ignore_index, chosen.label_smoothing};
  gt_tensor outputs[MOST_OUTPUTS];
  op_apply_all(&(op_call){.op = &PROJECTION,
                          .in = {x, weight, labels, chosen.class_weights},
                          .attributes = &p},
               outputs);
  return gt_scope_return(scope, chosen.reduction == GT_REDUCE_MEAN
                                    ? loss_mean(outputs[LOSS], outputs[TOTAL_WEIGHT])
                                    : outputs[LOSS]);
}
