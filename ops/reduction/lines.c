/* Ops that work along one dimension and keep it: softmax, log_softmax and topk. */
#include "ops/reduction/lines.h"

#include "ops/reduction/reduce.h"
#include "ops/shaping/compose.h"
#include "ops/shaping/indexing.h"

#include <inttypes.h>

typedef struct line {
  int64_t dim;
  int64_t flag; /* logarithm or smallest */
  int64_t dtype, k;
} line;

#define LINE_OP(op_name, count, names)                                                             \
  .name = (op_name), .operands = (names), .inputs = (count), .attribute_bytes = sizeof(line),      \
  .planned_bytes = sizeof(line), .compared_bytes = sizeof(line)

static bool line_infer(const op_call *call, layout_rule *rule) {
  const line *l = call->attributes;
  for (int i = 0; i < rule->input_count; i++) {
    operand_number_factors(&rule->in[i]);
    rule->in[i].factors[l->dim] = 0;
  }
  operand_follow(&rule->out[0], &rule->in[0]);
  if (l->dtype)
    rule->out[0].dtype = (gt_dtype)l->dtype;
  return true;
}

array array_lines(const array *a, int64_t dim) {
  const gt_shape *shape = &a->shape;
  return array_dense(a->data, a->dtype, a->device,
                     &GT_SHAPE(shape_span(shape, 0, dim), shape->ndim ? shape->dims[dim] : 1,
                               shape_span(shape, dim + 1, shape->ndim)));
}

static array as_lines(const op_run *run, const array *a) {
  return array_lines(a, ((const line *)run->attributes)->dim);
}

static gt_tensor apply(const op *definition, gt_tensor x, line l) {
  if (!dim_of(definition->name, x, &l.dim))
    return FAILED;
  return op_apply(&(op_call){.op = definition, .in = {x}, .attributes = &l});
}

gt_tensor with_whole_lines(const char *caller, gt_tensor x, int64_t dim) {
  return split_elsewhere(caller, without_partial(caller, x), 1U << dim);
}

gt_tensor positions_along(gt_tensor x, int64_t dim) {
  gt_shape shape = gt_shape_of(x);
  gt_tensor positions = gt_arange(0, (double)shape.dims[dim], 1, GT_I64, layout_along(x, dim));
  for (int64_t later = dim + 1; later < shape.ndim; later++)
    positions = gt_unsqueeze(positions, -1);
  return positions;
}

gt_tensor apply_with_indices(const op_call *call, gt_tensor *indices) {
  gt_tensor outputs[MOST_OUTPUTS];
  op_apply_all(call, outputs);
  if (indices)
    *indices = outputs[1];
  else
    gt_release(outputs[1]);
  return outputs[0];
}

static void softmax_run(const op_run *run) {
  array in = as_lines(run, run->in[0]);
  array out = as_lines(run, run->out[0]);
  kernel_softmax(run->device, &(softmax_args){&out, &in, ((const line *)run->attributes)->flag});
}

static void softmax_backward_run(const op_run *run) {
  array out = as_lines(run, run->in[0]);
  array dout = as_lines(run, run->in[1]);
  array din = as_lines(run, run->out[0]);
  kernel_softmax_backward(
      run->device,
      &(softmax_backward_args){&din, &out, &dout, ((const line *)run->attributes)->flag});
}

static const op SOFTMAX_LINES = {LINE_OP("softmax_lines", 1, "x"), .internal = true,
                                 .infer = line_infer, .run = softmax_run};
static const op SOFTMAX_BACKWARD = {LINE_OP("softmax_backward", 2, "output,gradient"),
                                    .internal = true, .infer = line_infer,
                                    .run = softmax_backward_run};

/* Along a split the maximum is taken off first, since a logsumexp of large values would round. */
static bool softmax_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  line l = *(const line *)call->attributes;
  dim_set dims = 1U << l.dim;
  gt_dtype compute = dtype_compute(dtypes[0]);
  l.dtype = dtypes[0];
  if (!dtype_is_float(dtypes[0]))
    return op_refuse(call, "Use gt_cast", "it takes floats");
  gt_tensor x = without_partial(call->op->name, call->in[0]);
  if (!is_split_along(x, dims)) {
    outputs[0] = apply(&SOFTMAX_LINES, x, l);
    return true;
  }
  x = gt_sub(x, as_dtype(reduce_by_shard(REDUCE_MAX, x, dims, gt_dtype_of(x)), compute));
  x = gt_sub(x, reduce_by_shard(REDUCE_LOGSUMEXP, x, dims, compute));
  outputs[0] = as_dtype(l.flag ? x : gt_exp(x), dtypes[0]);
  return true;
}

static void softmax_backward(op_backward *pass) {
  line l = *(const line *)pass->attributes;
  dim_set dims = 1U << l.dim;
  gt_tensor out = pass->out[0];
  gt_tensor dout = pass->dout[0];
  if (!is_split_along(out, dims)) {
    gt_dtype given = pass->input[0].dtype;
    l.dtype = dtype_keeps_sums(given, gt_dtype_of(out)) ? given : gt_dtype_of(out);
    pass->din[0] =
        op_apply(&(op_call){.op = &SOFTMAX_BACKWARD, .in = {out, dout}, .attributes = &l});
    return;
  }
  gt_dtype compute = dtype_compute(gt_dtype_of(out));
  out = as_dtype(out, compute);
  gt_tensor terms = l.flag ? dout : gt_mul(dout, out);
  gt_tensor total =
      without_partial(pass->op->name, reduce_by_sum(REDUCE_SUM, terms, dims, compute));
  pass->din[0] = gt_sub(terms, gt_mul(l.flag ? gt_exp(out) : out, total));
}

#define SOFTMAX_OP(op_name)                                                                        \
  {                                                                                                \
    LINE_OP(op_name, 1, "x"),                                                                      \
        .rule_text = "along a split, it moves two statistics for each shard",                      \
        .compose = softmax_compose, .widens = true, .backward = softmax_backward,                  \
        .saves = OUTPUT(0)                                                                         \
  }

static const op SOFTMAX = SOFTMAX_OP("softmax");
static const op LOG_SOFTMAX = SOFTMAX_OP("log_softmax");

gt_tensor gt_softmax(gt_tensor x, int64_t dim) {
  return apply(&SOFTMAX, x, (line){.dim = dim});
}

gt_tensor gt_log_softmax(gt_tensor x, int64_t dim) {
  return apply(&LOG_SOFTMAX, x, (line){.dim = dim, .flag = true});
}

static bool topk_infer(const op_call *call, layout_rule *rule) {
  const line *l = call->attributes;
  const gt_shape *shape = &rule->in[0].shape;
  if (l->k < 0 || l->k > shape->dims[l->dim])
    return op_refuse(call, NULL, "k is %" PRId64 ", and must be from 0 to %" PRId64, l->k,
                     shape->dims[l->dim]);
  line_infer(call, rule);
  rule->out[0].shape.dims[l->dim] = l->k;
  rule->out[1] = rule->out[0];
  rule->out[1].dtype = GT_I64;
  rule->output_count = 2;
  rule_split_elsewhere(rule);
  return true;
}

static void topk_run(const op_run *run) {
  array in = as_lines(run, run->in[0]);
  array values = as_lines(run, run->out[0]);
  array indices = as_lines(run, run->out[1]);
  kernel_topk(run->device,
              &(topk_args){&values, &indices, &in, ((const line *)run->attributes)->flag});
}

static void topk_backward(op_backward *pass) {
  pass->din[0] = gather_gradient(pass, ((const line *)pass->attributes)->dim, pass->out[1]);
}

static const op TOPK = {LINE_OP("topk", 1, "x"),
                        .rule_text =
                            "along a split, it moves k elements for each shard, or else the split",
                        .infer = topk_infer,
                        .run = topk_run,
                        .backward = topk_backward,
                        .saves = OUTPUT(1)};

/* The winners are among the best k of each of `shards` equal pieces, and the few elements that
 * those leave over. Such candidates are in the order of their positions wherever they tie. */
static gt_tensor topk_by_shard(gt_tensor x, line l, int64_t shards, gt_tensor *indices) {
  const gt_shape whole = gt_shape_of(x);
  const int64_t piece = whole.dims[l.dim] / shards;
  gt_shape cut = {.ndim = whole.ndim + 1};
  for (int d = 0; d < cut.ndim; d++)
    cut.dims[d] = d == l.dim ? shards : d == l.dim + 1 ? piece : whole.dims[d - (d > l.dim)];
  gt_shape joined = whole;
  joined.dims[l.dim] = shards * l.k;
  gt_tensor places;
  gt_tensor best = gt_topk(gt_reshape(gt_slice(x, l.dim, 0, shards * piece, 1), cut), l.k,
                           l.dim + 1, !l.flag, &places);
  if (gt_is_null(best))
    return FAILED;
  const gt_layout gathered = layout_replace(gt_layout_of(best), GT_S(l.dim), GT_B);
  best = gt_reshape(convert_layout("topk", best, gathered), joined);
  places = gt_add(convert_layout("topk", places, gathered),
                  vector_along(count_from(0, shards, piece, x), l.dim, cut.ndim));
  places = gt_reshape(places, joined);
  if (shards * piece < whole.dims[l.dim]) {
    gt_tensor rest = convert_layout("topk", gt_slice(x, l.dim, shards * piece, INT64_MAX, 1),
                                    layout_replace(gt_layout_of(x), GT_S(l.dim), GT_B));
    joined.dims[l.dim] = whole.dims[l.dim] - shards * piece;
    gt_tensor last =
        vector_along(count_from(shards * piece, joined.dims[l.dim], 1, x), l.dim, whole.ndim);
    best = gt_concat((gt_tensor[]){best, rest}, 2, l.dim);
    places = gt_concat((gt_tensor[]){places, gt_expand(last, joined)}, 2, l.dim);
  }
  gt_tensor chosen;
  best = apply_with_indices(&(op_call){.op = &TOPK, .in = {best}, .attributes = &l}, &chosen);
  *indices = gt_gather(places, l.dim, chosen);
  return best;
}

gt_tensor gt_topk(gt_tensor x, int64_t k, int64_t dim, bool largest, gt_tensor *indices) {
  line l = {.dim = dim, .flag = !largest, .k = k};
  if (indices)
    *indices = FAILED;
  if (!handle_resolve("topk", x) || !dim_resolve("topk", gt_shape_of(x).ndim, &l.dim))
    return FAILED;
  const gt_shape shape = gt_shape_of(x);
  const gt_layout layout = gt_layout_of(x);
  const int64_t shards = layout_shards(&layout, l.dim);
  /* A candidate travels with its position, so it pays only for a small k. */
  if (shards == 1 || k < 1 || k > shape.dims[l.dim] / shards / 4 || shape.ndim == GT_MAX_DIMS)
    return apply_with_indices(&(op_call){.op = &TOPK, .in = {x}, .attributes = &l}, indices);
  gt_scope scope = gt_scope_begin();
  gt_tensor results[2] = {FAILED, FAILED};
  results[0] = topk_by_shard(without_partial("topk", x), l, shards, &results[1]);
  scope_return_all(scope, results, indices ? 2 : 1);
  if (indices)
    *indices = results[1];
  return results[0];
}
