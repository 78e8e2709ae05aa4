/* Running sums, products and extremes, and differences. Along a split, each shard is scanned where
 * it lies, and is then joined with the total of the shards before it. */
#include "ops/reduction/lines.h"
#include "ops/reduction/reduce.h"
#include "ops/shaping/indexing.h"

#include <inttypes.h>
#include <math.h>

typedef struct scan {
  int64_t dim, function, reverse, dtype;
  int64_t shard; /* this rank's, along the dimension; neither the plan nor the lineage has it */
} scan;

#define BY_SHARDS "along a split, it moves one statistic for each shard"

/* The start of a scan's definition. */
#define SCAN_OP(op_name, names, count)                                                             \
  .name = (op_name), .operands = (names), .inputs = (count), .attribute_bytes = sizeof(scan),      \
  .planned_bytes = offsetof(scan, shard), .compared_bytes = offsetof(scan, shard), .widens = true

/* The second input, if there is one, has the scanned totals of the shards. */
static bool scan_infer(const op_call *call, layout_rule *rule) {
  const scan *how = call->attributes;
  for (int i = 0; i < rule->input_count; i++)
    operand_number_factors(&rule->in[i]);
  rule->in[rule->input_count - 1].factors[how->dim] = 0;
  rule->in[0].pinned |= rule->input_count > 1;
  operand_follow(&rule->out[0], &rule->in[0]);
  if (how->dtype || !dtype_is_float(rule->in[0].dtype))
    rule->out[0].dtype = how->dtype ? (gt_dtype)how->dtype : GT_I64;
  if (dtype_is_half(rule->out[0].dtype)) /* as for a sum */
    rule->linear[0] = 0;
  return true;
}

static void scan_run(const op_run *run) {
  const scan *how = run->attributes;
  map_function function = (map_function)how->function;
  array in = array_lines(run->in[0], how->dim);
  array out = array_lines(run->out[0], how->dim);
  if (function == MAP_ADD)
    kernel_cumsum(run->device, &(cumsum_args){&out, &in, how->reverse});
  else
    kernel_scan(run->device, &(scan_args){function, &out, &in, how->reverse});
  int64_t previous = how->shard + (how->reverse ? 1 : -1);
  if (run->op->inputs == 1 || previous < 0 || previous == run->in[1]->shape.dims[how->dim])
    return;
  array totals = array_lines(run->in[1], how->dim);
  array total = array_slice(&totals, 1, previous, 1, 1);
  total = array_expand(&total, &out.shape);
  kernel_map(run->device, &(map_args){function, out.dtype, &out, {{&total}, {&out}}});
}

static int64_t my_shard(const gt_layout *layout, int64_t dim) {
  gt_placement placement = layout->placement;
  int64_t shard = 0;
  for (int axis = 0; placement->me >= 0 && axis < placement_axes(placement); axis++)
    if (layout->sbp[axis] == GT_S(dim))
      shard =
          shard * axis_size(placement, axis) + member_coordinate(placement, placement->me, axis);
  return shard;
}

/* As scan_args describes, or with MAP_ADD. It has no gradient. */
static gt_tensor scan_lines(map_function function, gt_tensor x, int64_t dim, gt_dtype dtype,
                            bool reverse) {
  static const op WHOLE = {SCAN_OP("scan", "x", 1), .internal = true, .infer = scan_infer,
                           .run = scan_run};
  static const op SHARDS = {SCAN_OP("scan_shards", "x,totals", 2), .internal = true,
                            .infer = scan_infer, .run = scan_run};
  scan how = {dim, function, reverse, dtype};
  if (!is_split_along(x, 1U << dim))
    return op_apply(&(op_call){.op = &WHOLE, .in = {x}, .attributes = &how});
  reduce_function total = function == MAP_ADD       ? REDUCE_SUM
                          : function == MAP_MUL     ? REDUCE_PRODUCT
                          : function == MAP_MAXIMUM ? REDUCE_MAX
                          : function == MAP_MINIMUM ? REDUCE_MIN
                                                    : REDUCE_LOGSUMEXP;
  gt_dtype compute = dtype_compute(dtype);
  x = without_partial("scan", x);
  x = dtype_compute(gt_dtype_of(x)) == compute ? x : gt_cast(x, compute);
  gt_layout layout = gt_layout_of(x);
  gt_tensor totals = reduce_each_shard(total, x, 1U << dim, compute);
  if (gt_is_null(totals))
    return FAILED;
  how.dtype = compute;
  how.shard = my_shard(&layout, dim);
  op_call call = {.op = &SHARDS,
                  .in = {x, scan_lines(function, totals, dim, compute, reverse)},
                  .attributes = &how};
  return as_dtype(op_apply(&call), dtype);
}

static int64_t dim_in(const void *attributes) {
  return ((const scan *)attributes)->dim;
}

static gt_tensor apply(const op *definition, gt_tensor x, scan how, gt_tensor *indices) {
  if (indices)
    *indices = FAILED;
  if (!dim_of(definition->name, x, &how.dim))
    return FAILED;
  return apply_with_indices(&(op_call){.op = definition, .in = {x}, .attributes = &how}, indices);
}

static bool scan_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  const scan *how = call->attributes;
  gt_dtype dtype = dtype_is_float(dtypes[0])        ? dtypes[0]
                   : how->function == MAP_LOGADDEXP ? GT_F32
                                                    : GT_I64;
  outputs[0] = scan_lines((map_function)how->function, call->in[0], how->dim, dtype, how->reverse);
  return true;
}

static gt_tensor running_sum(gt_tensor x, int64_t dim, bool reverse);

static void cumsum_backward(op_backward *pass) {
  pass->din[0] = running_sum(pass->dout[0], dim_in(pass->attributes), true);
}

#define CUMSUM_OP                                                                                  \
  SCAN_OP("cumsum", "x", 1), .backward = cumsum_backward, .linear = "0",                           \
                             .rule_text = BY_SHARDS "; not linear then, or in 16 bits"

static gt_tensor running_sum(gt_tensor x, int64_t dim, bool reverse) {
  static const op OF_LINES = {CUMSUM_OP, .infer = scan_infer, .run = scan_run};
  static const op OF_SHARDS = {CUMSUM_OP, .compose = scan_compose};
  if (!dim_of("cumsum", x, &dim))
    return FAILED;
  return op_apply(&(op_call){.op = is_split_along(x, 1U << dim) ? &OF_SHARDS : &OF_LINES,
                             .in = {x},
                             .attributes = &(scan){dim, MAP_ADD, reverse}});
}

gt_tensor gt_cumsum(gt_tensor x, int64_t dim) {
  return running_sum(x, dim, false);
}

/* The input and the result's gradient, in one layout and the dtype that arithmetic is done in. */
static void prepare_gradient(const op_backward *pass, gt_tensor *x, gt_tensor *dout) {
  gt_dtype compute = dtype_compute(gt_dtype_of(pass->in[0]));
  *x = as_dtype(without_partial(pass->op->name, pass->in[0]), compute);
  *dout = as_dtype(convert_layout(pass->op->name, pass->dout[0], gt_layout_of(*x)), compute);
}

/* Division finds the slopes before a line's first zero. That zero's is found with a one in its
 * place, and after it they are all zero. */
static void cumprod_backward(op_backward *pass) {
  int64_t dim = dim_in(pass->attributes);
  gt_tensor x;
  gt_tensor dout;
  prepare_gradient(pass, &x, &dout);
  gt_tensor is_zero = gt_eq(x, gt_integer(0));
  gt_tensor zeros = gt_cumsum(is_zero, dim);
  gt_tensor is_first = gt_logical_and(is_zero, gt_eq(zeros, gt_integer(1)));
  gt_tensor factors = gt_where(is_first, gt_integer(1), x);
  gt_tensor terms = gt_mul(dout, scan_lines(MAP_MUL, factors, dim, gt_dtype_of(x), false));
  gt_tensor is_before = gt_eq(zeros, gt_integer(0));
  gt_tensor before = gt_div(running_sum(gt_where(is_before, terms, gt_integer(0)), dim, true), x);
  pass->din[0] =
      gt_where(is_before, before, gt_where(is_first, running_sum(terms, dim, true), gt_integer(0)));
}

gt_tensor gt_cumprod(gt_tensor x, int64_t dim) {
  static const op CUMPROD = {SCAN_OP("cumprod", "x", 1), .rule_text = BY_SHARDS,
                             .compose = scan_compose, .backward = cumprod_backward,
                             .saves = INPUT(0)};
  return apply(&CUMPROD, x, (scan){dim, MAP_MUL}, NULL);
}

/* The sum from each position on of dout * exp(x - out), for the positive dout. It is taken in
 * logarithms, since the exponentials by themselves may overflow. */
static gt_tensor positive_share(gt_tensor dout, gt_tensor x, gt_tensor out, int64_t dim) {
  gt_tensor terms =
      gt_where(gt_le(dout, gt_integer(0)), gt_scalar(-INFINITY), gt_sub(gt_log(dout), out));
  return gt_exp(gt_add(x, scan_lines(MAP_LOGADDEXP, terms, dim, gt_dtype_of(x), true)));
}

static void logcumsumexp_backward(op_backward *pass) {
  int64_t dim = dim_in(pass->attributes);
  gt_tensor x;
  gt_tensor dout;
  prepare_gradient(pass, &x, &dout);
  gt_tensor out = scan_lines(MAP_LOGADDEXP, x, dim, gt_dtype_of(x), false);
  pass->din[0] =
      gt_sub(positive_share(dout, x, out, dim), positive_share(gt_neg(dout), x, out, dim));
}

gt_tensor gt_logcumsumexp(gt_tensor x, int64_t dim) {
  static const op LOGCUMSUMEXP = {SCAN_OP("logcumsumexp", "x", 1), .rule_text = BY_SHARDS,
                                  .compose = scan_compose, .backward = logcumsumexp_backward,
                                  .saves = INPUT(0)};
  return apply(&LOGCUMSUMEXP, x, (scan){dim, MAP_LOGADDEXP}, NULL);
}

static bool extreme_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  const scan *how = call->attributes;
  gt_tensor x = without_partial(call->op->name, call->in[0]);
  outputs[0] = scan_lines((map_function)how->function, x, how->dim, dtypes[0], false);
  gt_tensor takes_lead = gt_logical_or(gt_eq(x, outputs[0]), gt_ne(x, x));
  gt_tensor positions = gt_shape_of(x).ndim ? positions_along(x, how->dim) : gt_integer(0);
  outputs[1] = scan_lines(MAP_MAXIMUM, gt_where(takes_lead, positions, gt_integer(0)), how->dim,
                          GT_I64, false);
  return true;
}

static void extreme_backward(op_backward *pass) {
  pass->din[0] = pass->input[0].shape.ndim
                     ? gather_gradient(pass, dim_in(pass->attributes), pass->out[1])
                     : pass->dout[0];
}

gt_tensor gt_cummax(gt_tensor x, int64_t dim, gt_tensor *indices) {
  static const op CUMMAX = {SCAN_OP("cummax", "x", 1), .rule_text = BY_SHARDS,
                            .compose = extreme_compose, .backward = extreme_backward,
                            .saves = OUTPUT(1)};
  return apply(&CUMMAX, x, (scan){dim, MAP_MAXIMUM}, indices);
}

gt_tensor gt_cummin(gt_tensor x, int64_t dim, gt_tensor *indices) {
  static const op CUMMIN = {SCAN_OP("cummin", "x", 1), .rule_text = BY_SHARDS,
                            .compose = extreme_compose, .backward = extreme_backward,
                            .saves = OUTPUT(1)};
  return apply(&CUMMIN, x, (scan){dim, MAP_MINIMUM}, indices);
}

typedef struct difference {
  int64_t times, dim;
} difference;

static bool diff_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  difference how = *(const difference *)call->attributes;
  gt_tensor x = call->in[0];
  if (!dim_resolve(call->op->name, gt_shape_of(x).ndim, &how.dim))
    return false;
  if (how.times < 0)
    return op_refuse(call, NULL, "it cannot be repeated %" PRId64 " times", how.times);
  int64_t times = min64(how.times, gt_size(x, how.dim));
  outputs[0] = times == 0 ? gt_contiguous(x) : x;
  for (; times > 0; times--)
    outputs[0] = (dtypes[0] == GT_BOOL ? gt_ne : gt_sub)(
        gt_slice(outputs[0], how.dim, 1, INT64_MAX, 1), gt_slice(outputs[0], how.dim, 0, -1, 1));
  return true;
}

gt_tensor gt_diff(gt_tensor x, int64_t times, int64_t dim) {
  static const op DIFF = {.name = "diff",
                          .operands = "x",
                          .inputs = 1,
                          .rule_text = "as slice and sub",
                          .compose = diff_compose};
  return op_apply(&(op_call){.op = &DIFF, .in = {x}, .attributes = &(difference){times, dim}});
}
