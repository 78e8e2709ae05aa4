/* The scans other than a sum, and differences. */
#include "ops/reduction/lines.h"

#include <inttypes.h>
#include <math.h>

#define MOVES_THE_SPLIT "a split of the dimension moves to another"

/* The start of a scan's definition. Its attribute is the dimension. */
#define SCAN_OP(op_name)                                                                           \
  .name = (op_name), .operands = "x", .inputs = 1, .attribute_bytes = sizeof(int64_t),             \
  .rule_text = MOVES_THE_SPLIT

static int64_t dim_in(const void *attributes) {
  return *(const int64_t *)attributes;
}

static gt_tensor apply(const op *definition, gt_tensor x, int64_t dim, gt_tensor *indices) {
  if (indices)
    *indices = FAILED;
  if (!dim_of(definition->name, x, &dim))
    return FAILED;
  return apply_with_indices(&(op_call){.op = definition, .in = {x}, .attributes = &dim}, indices);
}

static bool scan_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  map_function function = (map_function)call->op->variant;
  int64_t dim = dim_in(call->attributes);
  gt_dtype dtype = dtype_is_float(dtypes[0]) ? dtypes[0] : function == MAP_MUL ? GT_I64 : GT_F32;
  outputs[0] =
      scan_lines(function, with_whole_lines(call->op->name, call->in[0], dim), dim, dtype, false);
  return true;
}

/* The input and the result's gradient, in whole lines and the dtype that arithmetic is done in. */
static void prepare_gradient(const op_backward *pass, gt_tensor *x, gt_tensor *dout) {
  gt_dtype compute = dtype_compute(gt_dtype_of(pass->in[0]));
  *x = as_dtype(with_whole_lines(pass->op->name, pass->in[0], dim_in(pass->attributes)), compute);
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
  gt_tensor before = gt_div(reverse_cumsum(gt_where(is_before, terms, gt_integer(0)), dim), x);
  pass->din[0] =
      gt_where(is_before, before, gt_where(is_first, reverse_cumsum(terms, dim), gt_integer(0)));
}

gt_tensor gt_cumprod(gt_tensor x, int64_t dim) {
  static const op CUMPROD = {SCAN_OP("cumprod"), .variant = MAP_MUL, .compose = scan_compose,
                             .backward = cumprod_backward, .saves = INPUT(0)};
  return apply(&CUMPROD, x, dim, NULL);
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
  static const op LOGCUMSUMEXP = {SCAN_OP("logcumsumexp"), .variant = MAP_LOGADDEXP,
                                  .compose = scan_compose, .backward = logcumsumexp_backward,
                                  .saves = INPUT(0)};
  return apply(&LOGCUMSUMEXP, x, dim, NULL);
}

static bool extreme_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  int64_t dim = dim_in(call->attributes);
  gt_tensor x = with_whole_lines(call->op->name, call->in[0], dim);
  if (gt_shape_of(x).ndim == 0) {
    outputs[0] = gt_contiguous(x);
    outputs[1] = gt_zeros(GT_SCALAR, GT_I64, gt_layout_of(x));
    return true;
  }
  gt_tensor best = scan_lines((map_function)call->op->variant, gt_detach(x), dim, dtypes[0], false);
  gt_tensor takes_lead = gt_logical_or(gt_eq(x, best), gt_ne(x, x));
  gt_tensor leaders = gt_where(takes_lead, positions_along(x, dim), gt_integer(0));
  outputs[1] = scan_lines(MAP_MAXIMUM, leaders, dim, GT_I64, false);
  outputs[0] = gt_gather(x, dim, outputs[1]);
  return true;
}

gt_tensor gt_cummax(gt_tensor x, int64_t dim, gt_tensor *indices) {
  static const op CUMMAX = {SCAN_OP("cummax"), .variant = MAP_MAXIMUM, .compose = extreme_compose};
  return apply(&CUMMAX, x, dim, indices);
}

gt_tensor gt_cummin(gt_tensor x, int64_t dim, gt_tensor *indices) {
  static const op CUMMIN = {SCAN_OP("cummin"), .variant = MAP_MINIMUM, .compose = extreme_compose};
  return apply(&CUMMIN, x, dim, indices);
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
