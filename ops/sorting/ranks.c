/* Values that are picked by their place in sorted order: k-th values, medians, modes and quantiles.
 */
#include "ops/reduction/reduce.h"
#include "ops/require.h"
#include "ops/sorting/sort.h"

#include <inttypes.h>
#include <math.h>

typedef struct pick {
  int64_t dim, k;
  bool keep, skip_nan;
  gt_quantile_method method;
} pick;

/* A tensor with one dimension moved to the end, and sorted along it. */
typedef struct sorted_lines {
  gt_tensor values, indices;
  int64_t dim, ndim, length; /* of the tensor as it was given */
} sorted_lines;

static bool sort_lines(const op_call *call, sorted_lines *lines) {
  gt_tensor x = call->in[0];
  gt_shape shape = gt_shape_of(x);
  *lines = (sorted_lines){.dim = ((const pick *)call->attributes)->dim, .ndim = shape.ndim};
  if (!dim_of(call->op->name, x, &lines->dim))
    return false;
  lines->length = shape.ndim ? shape.dims[lines->dim] : 1;
  if (lines->length == 0)
    return op_refuse(call, NULL, "the dimension that it reduces is empty");
  gt_dims order = {shape.ndim};
  for (int64_t d = 0; d < shape.ndim; d++)
    order.dims[d] = d == shape.ndim - 1 ? lines->dim : d + (d >= lines->dim);
  x = shape.ndim ? gt_permute(x, order) : flattened(x);
  lines->values = sort_rows(call->op->name, x, false, &lines->indices);
  return !gt_is_null(lines->values);
}

/* How many elements of each line are not NaN, in a last dimension of size 1. */
static gt_tensor numbers_in(const sorted_lines *lines) {
  return gt_sum(gt_eq(lines->values, lines->values), GT_DIMS(-1), true);
}

static gt_tensor kth_place(const sorted_lines *lines, int64_t k) {
  gt_shape shape = gt_shape_of(lines->values);
  shape.dims[shape.ndim - 1] = 1;
  return gt_full(shape, (double)(k - 1), GT_I64, gt_layout_of(lines->values));
}

/* The first NaN is the one after the numbers. */
static gt_tensor median_place(const sorted_lines *lines, bool skip_nan) {
  gt_tensor numbers = numbers_in(lines);
  gt_tensor middle = gt_trunc_divide(gt_sub(numbers, gt_integer(1)), gt_integer(2));
  return skip_nan ? middle : gt_where(gt_lt(numbers, gt_integer(lines->length)), numbers, middle);
}

/* The first place to reach the longest run of equal values is the end of the first such run. */
static gt_tensor mode_place(const sorted_lines *lines) {
  gt_tensor values = gt_detach(lines->values);
  gt_tensor places = positions_along(values, gt_shape_of(values).ndim - 1);
  gt_tensor run = gt_relu(gt_sub(places, gt_searchsorted(values, values, false)));
  return gt_argmax(run, GT_DIMS(-1), true);
}

enum { KTH, MEDIAN, MODE };

static bool pick_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  (void)dtypes;
  const pick *how = call->attributes;
  sorted_lines lines;
  if (!sort_lines(call, &lines))
    return false;
  if (call->op->variant == KTH && (how->k < 1 || how->k > lines.length))
    return op_refuse(call, NULL, "k is %" PRId64 ", and must be from 1 to %" PRId64, how->k,
                     lines.length);
  gt_tensor place = call->op->variant == KTH      ? kth_place(&lines, how->k)
                    : call->op->variant == MEDIAN ? median_place(&lines, how->skip_nan)
                                                  : mode_place(&lines);
  for (int o = 0; o < 2; o++) {
    outputs[o] = gt_squeeze(gt_gather(o ? lines.indices : lines.values, -1, place), GT_DIMS(-1));
    if (how->keep && lines.ndim > 0)
      outputs[o] = gt_unsqueeze(outputs[o], lines.dim);
  }
  return true;
}

#define PICK_OP(op_name, kind)                                                                     \
  {                                                                                                \
    .name = (op_name), .variant = (kind), .operands = "x", .inputs = 1, .rule_text = SORTS,        \
    .compose = pick_compose                                                                        \
  }

static gt_tensor apply(const op *definition, gt_tensor x, pick how, gt_tensor *indices) {
  return apply_with_indices(&(op_call){.op = definition, .in = {x}, .attributes = &how}, indices);
}

gt_tensor gt_kthvalue(gt_tensor x, int64_t k, int64_t dim, bool keep, gt_tensor *indices) {
  static const op definition = PICK_OP("kthvalue", KTH);
  return apply(&definition, x, (pick){.dim = dim, .k = k, .keep = keep}, indices);
}

gt_tensor gt_median(gt_tensor x, int64_t dim, bool keep, bool skip_nan, gt_tensor *indices) {
  static const op definition = PICK_OP("median", MEDIAN);
  return apply(&definition, x, (pick){.dim = dim, .keep = keep, .skip_nan = skip_nan}, indices);
}

gt_tensor gt_mode(gt_tensor x, int64_t dim, bool keep, gt_tensor *indices) {
  static const op definition = PICK_OP("mode", MODE);
  return apply(&definition, x, (pick){.dim = dim, .keep = keep}, indices);
}

static bool overall_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  gt_tensor x = call->in[0];
  gt_shape shape = gt_shape_of(x);
  if (shape_count(&shape) > 0)
    outputs[0] = gt_median(flattened(x), 0, false, *(const bool *)call->attributes, NULL);
  else if (dtype_is_float(dtypes[0]))
    outputs[0] = gt_full(GT_SCALAR, NAN, dtypes[0], gt_layout_broadcast(gt_layout_of(x).placement));
  else
    return op_refuse(call, NULL, "no integers have no median");
  return true;
}

static void overall_backward(op_backward *pass) {
  gt_tensor x = without_partial(pass->op->name, pass->in[0]);
  gt_tensor chosen = gt_isclose(x, pass->out[0], 0, 0, true);
  pass->din[0] = share_among(chosen, pass->dout[0], (1U << pass->input[0].shape.ndim) - 1);
}

gt_tensor gt_median_of_all(gt_tensor x, bool skip_nan) {
  static const op definition = {.name = "median_of_all",
                                .operands = "x",
                                .inputs = 1,
                                .rule_text = "as median of a single line",
                                .compose = overall_compose,
                                .backward = overall_backward,
                                .saves = INPUT(0) | OUTPUT(0)};
  return op_apply(&(op_call){.op = &definition, .in = {x}, .attributes = &skip_nan});
}

static gt_tensor value_at(const sorted_lines *lines, gt_tensor whole_place) {
  /* A bad share has been reported, and must not be taken for a bad index too. */
  gt_tensor index =
      gt_clamp(gt_cast(whole_place, GT_I64), gt_integer(0), gt_integer(lines->length - 1));
  return gt_gather(lines->values, -1, index);
}

static gt_tensor interpolated(const sorted_lines *lines, gt_tensor place,
                              gt_quantile_method method) {
  if (method == GT_QUANTILE_LOWER || method == GT_QUANTILE_HIGHER || method == GT_QUANTILE_NEAREST)
    return value_at(lines, (method == GT_QUANTILE_LOWER    ? gt_floor
                            : method == GT_QUANTILE_HIGHER ? gt_ceil
                                                           : gt_round)(place));
  gt_tensor below = value_at(lines, gt_floor(place));
  gt_tensor weight = method == GT_QUANTILE_MIDPOINT ? gt_scalar(0.5)
                                                    : as_dtype(gt_frac(place), gt_dtype_of(below));
  return gt_lerp(below, value_at(lines, gt_ceil(place)), weight);
}

static bool quantile_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  const pick *how = call->attributes;
  int64_t listed = gt_shape_of(call->in[1]).ndim;
  sorted_lines lines;
  if (!dtype_is_float(dtypes[0]) || !dtype_is_float(dtypes[1]))
    return op_refuse(call, "Use gt_cast", "it takes floats");
  if (listed > 1)
    return op_refuse(call, NULL, "the shares may have at most 1 dimension");
  if ((unsigned)how->method > GT_QUANTILE_MIDPOINT)
    return op_refuse(call, NULL, "%d is not a method", how->method);
  if (!sort_lines(call, &lines))
    return false;
  gt_tensor shares = convert_layout(call->op->name, call->in[1],
                                    gt_layout_broadcast(gt_layout_of(call->in[1]).placement));
  require_everywhere(gt_logical_and(gt_ge(shares, gt_integer(0)), gt_le(shares, gt_integer(1))),
                     FAULT_PROBABILITY);
  /* In PyTorch's dtype, where that holds every place, so that a share falls as it does there. */
  gt_dtype exact =
      lines.length >> dtype_traits_of(GT_F32)->digits ? GT_F64 : dtype_compute(dtypes[0]);
  gt_tensor numbers = numbers_in(&lines);
  gt_tensor place = gt_mul(as_dtype(shares, exact), gt_relu(gt_sub(numbers, gt_integer(1))));
  if (!how->skip_nan)
    place =
        gt_masked_fill(place, gt_lt(numbers, gt_integer(lines.length)), (double)(lines.length - 1));
  gt_tensor result = interpolated(&lines, place, how->method);
  gt_dims order = {max64(lines.ndim, 1)};
  for (int64_t d = 0; d < order.ndim; d++)
    order.dims[d] = d ? d - 1 : order.ndim - 1;
  result = listed ? gt_contiguous(gt_permute(result, order)) : gt_squeeze(result, GT_DIMS(-1));
  outputs[0] = how->keep && lines.ndim > 0 ? gt_unsqueeze(result, lines.dim + listed) : result;
  return true;
}

gt_tensor gt_quantile(gt_tensor x, gt_tensor shares, int64_t dim, bool keep,
                      gt_quantile_method method, bool skip_nan) {
  static const op QUANTILE = {.name = "quantile",
                              .operands = "x,shares",
                              .inputs = 2,
                              .rule_text = SORTS,
                              .compose = quantile_compose};
  pick how = {.dim = dim, .keep = keep, .skip_nan = skip_nan, .method = method};
  return op_apply(&(op_call){.op = &QUANTILE, .in = {x, shares}, .attributes = &how});
}
