/* The samplers, which are composed from uniform random numbers. */
#include "ops/creation/derived.h"
#include "ops/require.h"
#include "ops/sorting/sort.h"

#include <math.h>

/* Every rank sorts all the keys, which it draws itself. Of 2^31 keys, two are seldom equal. */
gt_tensor gt_randperm(int64_t length, gt_dtype dtype, gt_layout layout) {
  dtype = dtype ? dtype : GT_I64;
  if (!check_length("randperm", length))
    return FAILED;
  if (gt_dtype_size(dtype) && length - 1 > dtype_highest(dtype)) {
    gt_fail("randperm: %" PRId64 " does not fit in %s", length - 1, gt_dtype_name(dtype));
    return FAILED;
  }
  gt_scope scope = gt_scope_begin();
  gt_tensor keys =
      gt_randint(0, INT64_MAX, GT_SHAPE(length), GT_I64, gt_layout_broadcast(layout.placement));
  gt_tensor order = FAILED;
  sort_rows("randperm", keys, false, &order);
  return finish(scope, order, dtype, layout);
}

/* Exponential with rate 1, and never 0, since samplers divide by it or take its logarithm. */
static gt_tensor waiting_times(gt_shape shape, gt_dtype dtype, gt_layout layout) {
  gt_dtype compute = dtype == GT_F64 ? GT_F64 : GT_F32;
  gt_tensor least = gt_scalar(ldexp(1, -1 - dtype_traits_of(compute)->digits));
  return gt_maximum(gt_neg(gt_log1p(gt_neg(gt_rand(shape, compute, whole(layout))))), least);
}

static bool check_floats(const char *caller, gt_dtype dtype) {
  return !dtype || dtype_is_float(dtype) ||
         gt_fail("%s: it makes floats, not %s", caller, gt_dtype_name(dtype));
}

gt_tensor gt_exponential(gt_shape shape, double rate, gt_dtype dtype, gt_layout layout) {
  if (!check_floats("exponential", dtype) ||
      (!(rate > 0) && !gt_fail("exponential: the rate must be positive, not %g", rate)))
    return FAILED;
  gt_scope scope = gt_scope_begin();
  return finish(scope, gt_div(waiting_times(shape, dtype, layout), gt_scalar(rate)), dtype, layout);
}

gt_tensor gt_geometric(gt_shape shape, double probability, gt_dtype dtype, gt_layout layout) {
  if (!(probability > 0 && probability < 1)) {
    gt_fail("geometric: the probability must be between 0 and 1, not %g", probability);
    return FAILED;
  }
  gt_scope scope = gt_scope_begin();
  gt_tensor trials = gt_div(waiting_times(shape, GT_F64, layout), gt_scalar(-log1p(-probability)));
  return finish(scope, gt_ceil(trials), dtype, layout);
}

gt_tensor gt_cauchy(gt_shape shape, double median, double spread, gt_dtype dtype,
                    gt_layout layout) {
  if (!check_floats("cauchy", dtype) ||
      (!(spread > 0) && !gt_fail("cauchy: the spread must be positive, not %g", spread)))
    return FAILED;
  gt_scope scope = gt_scope_begin();
  gt_tensor angle =
      gt_mul(gt_sub(gt_rand(shape, GT_F64, whole(layout)), gt_scalar(0.5)), gt_scalar(M_PI));
  return finish(scope, gt_add(gt_mul(gt_tan(angle), gt_scalar(spread)), gt_scalar(median)), dtype,
                layout);
}

static bool bernoulli_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  if (!dtype_is_float(dtypes[0]))
    return op_refuse(call, "Use gt_cast", "it takes floats");
  gt_tensor x = without_partial(call->op->name, gt_detach(call->in[0]));
  require_everywhere(gt_logical_and(gt_ge(x, gt_integer(0)), gt_le(x, gt_integer(1))),
                     FAULT_PROBABILITY);
  outputs[0] = gt_cast(gt_lt(gt_rand(gt_shape_of(x), GT_F32, gt_layout_of(x)), x), dtypes[0]);
  return true;
}

gt_tensor gt_bernoulli(gt_tensor x) {
  static const op BERNOULLI = {.name = "bernoulli",
                               .operands = "x",
                               .inputs = 1,
                               .rule_text = "keeps every split",
                               .compose = bernoulli_compose};
  return op_apply(&(op_call){.op = &BERNOULLI, .in = {x}});
}

typedef struct drawing {
  int64_t samples;
  bool replacement;
} drawing;

/* A draw is below the total, so it never lands on a weight of zero or past the end. */
static gt_tensor draw_with_replacement(gt_tensor weights, gt_shape shape, int64_t samples) {
  int64_t length = shape.dims[shape.ndim - 1];
  gt_tensor sums = gt_cumsum(as_dtype(weights, GT_F64), -1);
  shape.dims[shape.ndim - 1] = samples;
  gt_tensor draws = gt_mul(gt_rand(shape, GT_F64, gt_layout_of(weights)),
                           gt_slice(sums, -1, length - 1, length, 1));
  return gt_minimum(gt_searchsorted(sums, draws, true), gt_integer(length - 1));
}

static bool multinomial_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  const drawing *how = call->attributes;
  gt_shape shape = gt_shape_of(call->in[0]);
  if (!dtype_is_float(dtypes[0]) || shape.ndim == 0 || shape.dims[shape.ndim - 1] == 0)
    return op_refuse(call, NULL, "it takes floats, with a last dimension that is not empty");
  if (how->samples < 1 || (!how->replacement && how->samples > shape.dims[shape.ndim - 1]))
    return op_refuse(call, NULL, "it cannot draw %" PRId64 " samples", how->samples);
  gt_tensor weights = without_partial(call->op->name, gt_detach(call->in[0]));
  gt_tensor largest = gt_max(weights, GT_DIMS(-1), false);
  gt_tensor has_total = gt_logical_and(gt_gt(largest, gt_integer(0)), gt_isfinite(largest));
  require_everywhere(
      gt_logical_and(has_total, gt_ge(gt_min(weights, GT_DIMS(-1), false), gt_integer(0))),
      FAULT_WEIGHTS);
  if (how->samples > 1)
    weights = with_whole_lines(call->op->name, weights, shape.ndim - 1);
  if (how->samples > 1 && how->replacement) {
    outputs[0] = draw_with_replacement(weights, shape, how->samples);
    return true;
  }
  /* Each position waits for an event that comes at the rate of its weight, and the first ones win.
   */
  gt_tensor speeds = gt_div(weights, waiting_times(shape, GT_F64, gt_layout_of(weights)));
  if (how->samples == 1)
    outputs[0] = gt_argmax(speeds, GT_DIMS(-1), true);
  else
    gt_topk(speeds, how->samples, -1, true, &outputs[0]);
  return true;
}

gt_tensor gt_multinomial(gt_tensor weights, int64_t samples, bool replacement) {
  static const op MULTINOMIAL = {
      .name = "multinomial",
      .operands = "weights",
      .inputs = 1,
      .rule_text =
          "one sample keeps every split; for more, a split of the last dimension moves to another",
      .compose = multinomial_compose};
  return op_apply(&(op_call){
      .op = &MULTINOMIAL, .in = {weights}, .attributes = &(drawing){samples, replacement}});
}
