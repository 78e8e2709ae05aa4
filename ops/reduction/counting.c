/* Products, and the sums that leave elements out. */
#include "ops/reduction/reduce.h"

static bool prod_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  const reduction *r = call->attributes;
  gt_tensor product =
      reduce_by_shard(REDUCE_PRODUCT, call->in[0], r->dims, dtype_compute(dtypes[0]));
  outputs[0] = reduction_result(call, product, dtype_is_float(dtypes[0]) ? dtypes[0] : GT_I64);
  return true;
}

/* The slope is the product of the others, which division finds unless there is a zero. */
static void prod_backward(op_backward *pass) {
  const reduction *r = pass->attributes;
  gt_tensor x = without_partial(pass->op->name, pass->in[0]);
  gt_tensor is_zero = gt_eq(x, gt_integer(0));
  gt_tensor factors = gt_where(is_zero, gt_integer(1), x);
  gt_tensor product =
      reduce_by_shard(REDUCE_PRODUCT, factors, r->dims, dtype_compute(gt_dtype_of(x)));
  gt_tensor zeros = reduce_by_sum(REDUCE_SUM, is_zero, r->dims, GT_I64);
  gt_tensor slope = gt_where(gt_eq(zeros, is_zero), gt_div(product, factors), gt_integer(0));
  pass->din[0] = gt_mul(slope, reduction_kept(pass, pass->dout[0]));
}

gt_tensor gt_prod(gt_tensor x, gt_dims dims, bool keep) {
  static const op PROD = {REDUCTION_OP("prod"),
                          .rule_text = "along a split, it moves one statistic for each shard",
                          .compose = prod_compose, .backward = prod_backward, .saves = INPUT(0)};
  return reduction_apply(&PROD, x, &dims, keep, 0);
}

enum { NAN_SUM, NAN_MEAN, NONZERO_COUNT };

static bool partial_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  const reduction *r = call->attributes;
  gt_tensor x = without_partial(call->op->name, call->in[0]);
  if (call->op->variant == NONZERO_COUNT) {
    gt_tensor count = reduce_by_sum(REDUCE_SUM, gt_ne(x, gt_integer(0)), r->dims, GT_I64);
    outputs[0] = reduction_result(call, count, GT_I64);
    return true;
  }
  if (call->op->variant == NAN_MEAN && !dtype_is_float(dtypes[0]))
    return op_refuse(call, "Use gt_cast", "it takes floats");
  gt_dims dims = {0};
  for (int d = 0; d < GT_MAX_DIMS; d++)
    if (dim_set_has(r->dims, d))
      dims.dims[dims.ndim++] = d;
  gt_tensor counts = gt_eq(x, x);
  gt_tensor terms = as_dtype(gt_where(counts, x, gt_integer(0)), dtype_compute(dtypes[0]));
  gt_tensor sum = gt_sum(terms, dims, true);
  if (call->op->variant == NAN_MEAN)
    sum = gt_div(sum, gt_sum(counts, dims, true));
  outputs[0] = reduction_result(call, sum, dtype_is_float(dtypes[0]) ? dtypes[0] : GT_I64);
  return true;
}

#define PARTIAL_SUM(name, kind, text)                                                              \
  gt_tensor gt_##name(gt_tensor x, gt_dims dims, bool keep) {                                      \
    static const op definition = {REDUCTION_OP(#name), .variant = (kind), .rule_text = (text),     \
                                  .compose = partial_compose};                                     \
    return reduction_apply(&definition, x, &dims, keep, 0);                                        \
  }

PARTIAL_SUM(nansum, NAN_SUM, "a split of a reduced dimension gives P")
PARTIAL_SUM(nanmean, NAN_MEAN, "along a split, it reduces the sum and the count")
PARTIAL_SUM(count_nonzero, NONZERO_COUNT, "a split of a reduced dimension gives P")
