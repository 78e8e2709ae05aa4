/* Variance, standard deviation and vector norms, composed from sums. */
#include "ops/reduction/reduce.h"

#include <math.h>

enum { VARIANCE, DEVIATION };

/* x less its mean, in the dtype that arithmetic is done in. The standard deviation's slope jumps
 * where all elements are equal, so their mean must be exact, and for that it is taken in f64. */
static gt_tensor centre(const op *definition, gt_tensor x, dim_set dims) {
  gt_shape shape = gt_shape_of(x);
  gt_dtype compute = dtype_compute(gt_dtype_of(x));
  x = without_partial(definition->name, x);
  gt_tensor sum =
      reduce_by_sum(REDUCE_SUM, x, dims, definition->variant == DEVIATION ? GT_F64 : compute);
  return gt_sub(x, as_dtype(gt_div(sum, gt_scalar((double)reduced_count(&shape, dims))), compute));
}

static double degrees_of_freedom(const gt_shape *shape, const reduction *r) {
  return fmax((double)reduced_count(shape, r->dims) - r->parameter, 0);
}

/* The variance, in `dtype` or a wider one. */
static gt_tensor variance_of(const op_call *call, gt_dtype dtype) {
  const reduction *r = call->attributes;
  gt_tensor x = call->in[0];
  gt_shape shape = gt_shape_of(x);
  gt_dtype compute = dtype_compute(dtype);
  double freedom = degrees_of_freedom(&shape, r);
  bool is_split = is_split_along(x, r->dims);
  if (!is_split && freedom > 0)
    return reduce_and_divide(REDUCE_DEVIATION, x, r->dims, dtype, freedom);
  gt_tensor squares =
      is_split ? reduce_by_sum(REDUCE_SUM_SQUARES, centre(call->op, x, r->dims), r->dims, compute)
               : reduce_by_sum(REDUCE_DEVIATION, x, r->dims, compute);
  return gt_div(squares, gt_scalar(freedom));
}

static bool var_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  if (!dtype_is_float(dtypes[0]))
    return op_refuse(call, "Use gt_cast", "it takes floats");
  gt_tensor result = call->op->variant == DEVIATION
                         ? gt_sqrt(variance_of(call, dtype_compute(dtypes[0])))
                         : variance_of(call, dtypes[0]);
  outputs[0] = reduction_result(call, result, dtypes[0]);
  return true;
}

static void var_backward(op_backward *pass) {
  const reduction *r = pass->attributes;
  gt_tensor centred = centre(pass->op, pass->in[0], r->dims);
  gt_tensor dout = as_dtype(reduction_kept(pass, pass->dout[0]), gt_dtype_of(centred));
  if (pass->op->variant == DEVIATION) {
    gt_tensor deviation = as_dtype(reduction_kept(pass, pass->out[0]), gt_dtype_of(centred));
    dout = gt_where(gt_eq(deviation, gt_integer(0)), gt_integer(0),
                    gt_div(dout, gt_add(deviation, deviation)));
  }
  pass->din[0] =
      gt_mul(centred, gt_mul(dout, gt_scalar(2 / degrees_of_freedom(&pass->input[0].shape, r))));
}

static const op VAR = {REDUCTION_OP("var"),
                       .variant = VARIANCE,
                       .rule_text = "along a split, it reduces the mean and then gives P",
                       .compose = var_compose,
                       .backward = var_backward,
                       .saves = INPUT(0)};
static const op STD = {REDUCTION_OP("std"),
                       .variant = DEVIATION,
                       .rule_text = "along a split, it reduces the mean and then the variance",
                       .compose = var_compose,
                       .backward = var_backward,
                       .saves = INPUT(0) | OUTPUT(0)};

gt_tensor gt_var(gt_tensor x, gt_dims dims, double correction, bool keep) {
  return reduction_apply(&VAR, x, &dims, keep, correction);
}

gt_tensor gt_std(gt_tensor x, gt_dims dims, double correction, bool keep) {
  return reduction_apply(&STD, x, &dims, keep, correction);
}

static gt_tensor norm_of(gt_tensor x, double order, dim_set dims, gt_dtype compute) {
  if (order == 2)
    return gt_sqrt(reduce_by_sum(REDUCE_SUM_SQUARES, x, dims, compute));
  if (order == 1)
    return reduce_by_sum(REDUCE_SUM_ABS, x, dims, compute);
  if (order == 0)
    return reduce_by_sum(REDUCE_SUM, gt_ne(x, gt_integer(0)), dims, GT_I64);
  if (isinf(order))
    return reduce_by_shard(order > 0 ? REDUCE_MAX_ABS : REDUCE_MIN_ABS, x, dims, gt_dtype_of(x));
  gt_tensor powers = gt_pow(as_dtype(gt_abs(x), compute), gt_scalar(order));
  return gt_pow(reduce_by_sum(REDUCE_SUM, powers, dims, compute), gt_scalar(1 / order));
}

static bool norm_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  const reduction *r = call->attributes;
  gt_shape shape = gt_shape_of(call->in[0]);
  double order = r->parameter;
  if (!dtype_is_float(dtypes[0]))
    return op_refuse(call, "Use gt_cast", "it takes floats");
  if (isnan(order) || ((order < 0 || isinf(order)) && reduced_count(&shape, r->dims) == 0))
    return op_refuse(call, NULL, "it has no norm of order %g", order);
  gt_tensor norm = norm_of(call->in[0], order, r->dims, dtype_compute(dtypes[0]));
  outputs[0] = reduction_result(call, norm, dtypes[0]);
  return true;
}

static void norm_backward(op_backward *pass) {
  const reduction *r = pass->attributes;
  double order = r->parameter;
  gt_tensor x = without_partial("norm", pass->in[0]);
  gt_tensor dout = reduction_kept(pass, pass->dout[0]);
  gt_tensor norm = reduction_kept(pass, pass->out[0]);
  gt_tensor sign = gt_sign(x);
  if (isinf(order)) {
    pass->din[0] = gt_mul(sign, share_among(gt_eq(gt_abs(x), norm), dout, r->dims));
  } else if (order == 0 || order == 1) {
    pass->din[0] = gt_mul(sign, gt_mul(dout, gt_scalar(order)));
  } else {
    gt_tensor ratio = gt_div(x, as_dtype(norm, dtype_compute(gt_dtype_of(norm))));
    gt_tensor slope =
        order == 2 ? ratio : gt_mul(sign, gt_pow(gt_abs(ratio), gt_scalar(order - 1)));
    pass->din[0] = gt_mul(dout, gt_where(gt_eq(x, gt_integer(0)), gt_integer(0), slope));
  }
}

static const op NORM = {
    REDUCTION_OP("norm"), .rule_text = "along a split, it moves one statistic for each shard",
    .compose = norm_compose, .backward = norm_backward, .saves = INPUT(0) | OUTPUT(0)};

gt_tensor gt_norm(gt_tensor x, double order, gt_dims dims, bool keep) {
  return reduction_apply(&NORM, x, &dims, keep, order);
}
