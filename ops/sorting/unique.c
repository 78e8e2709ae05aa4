/* Distinct values, and how often values occur. */
#include "ops/shaping/compose.h"
#include "ops/sorting/sort.h"

#include <inttypes.h>
#include <math.h>

/* Reads one whole number on the host. */
static bool read_count(gt_tensor t, int64_t *count) {
  return !gt_is_null(t) && gt_to_host(t, GT_I64, count, sizeof *count);
}

/* The sum of the weights at each position of a vector. Along a split the positions give P. */
static gt_tensor totals_at(gt_tensor positions, gt_tensor weights, int64_t length) {
  gt_layout layout = layout_replace(gt_layout_of(positions), GT_S(0), GT_P);
  return gt_scatter_add(gt_zeros(GT_SHAPE(length), gt_dtype_of(weights), layout), 0, positions,
                        weights);
}

typedef struct uniqueness {
  int64_t dim, size;
  bool consecutive;
} uniqueness;

/* The rows in the order of a dictionary, by a stable sort of each column from the last. */
static gt_tensor sorted_rows(const char *caller, gt_tensor rows, int64_t width, gt_tensor *order) {
  if (width == 1)
    return gt_unsqueeze(sort_rows(caller, gt_squeeze(rows, GT_DIMS(1)), false, order), 1);
  for (int64_t column = width - 1; column >= 0 && !gt_is_null(*order); column--) {
    gt_scope scope = gt_scope_begin();
    gt_tensor keys = gt_squeeze(gt_slice(rows, 1, column, column + 1, 1), GT_DIMS(1));
    gt_tensor moves = GT_NONE;
    sort_rows(caller, gt_gather(keys, 0, *order), false, &moves);
    gt_tensor earlier = *order;
    *order = gt_scope_return(scope, gt_gather(earlier, 0, moves));
    gt_release(earlier);
  }
  return gt_index_select(rows, 0, *order);
}

static bool unique_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  (void)dtypes;
  uniqueness how = *(const uniqueness *)call->attributes;
  gt_tensor x = without_partial(call->op->name, gt_detach(call->in[0]));
  gt_shape shape = gt_shape_of(x);
  if (!dim_resolve(call->op->name, shape.ndim, &how.dim))
    return false;
  int64_t length = shape.dims[how.dim];
  if (how.size < -1 || (how.size > 0 && length == 0))
    return op_refuse(call, NULL, "it cannot give %" PRId64 " slices", how.size);
  gt_dims slices_first = {shape.ndim};
  for (int64_t d = 0; d < shape.ndim; d++)
    slices_first.dims[d] = d ? d - (d <= how.dim) : how.dim;
  shape.dims[how.dim] = 1;
  int64_t width = shape_count(&shape);
  gt_tensor rows = gt_reshape(gt_permute(x, slices_first), GT_SHAPE(length, width));
  gt_tensor order = gt_arange(0, (double)length, 1, GT_I64, layout_along(x, how.dim));
  if (!how.consecutive)
    rows = sorted_rows(call->op->name, rows, width, &order);

  gt_tensor differs = gt_ne(gt_slice(rows, 0, 1, length, 1), gt_slice(rows, 0, 0, -1, 1));
  gt_tensor steps = gt_pad(gt_any(differs, GT_DIMS(1), false), 0, length > 0, 0, 0);
  gt_tensor groups = gt_cumsum(steps, 0);
  if (how.size < 0 &&
      !read_count(gt_add(gt_sum(steps, GT_ALL_DIMS, false), gt_integer(length > 0)), &how.size))
    return false;
  gt_tensor numbers = gt_arange(0, (double)how.size, 1, GT_I64, layout_along(x, how.dim));
  gt_tensor starts = gt_searchsorted(groups, numbers, false);
  gt_tensor firsts = gt_gather(order, 0, gt_minimum(starts, gt_integer(length - 1)));
  gt_tensor inverse = how.consecutive ? groups : totals_at(order, groups, length);
  outputs[0] = convert_layout(call->op->name, gt_index_select(x, how.dim, firsts), gt_layout_of(x));
  outputs[1] = convert_layout(call->op->name, inverse, layout_along(x, how.dim));
  outputs[2] = gt_sub(gt_searchsorted(groups, numbers, true), starts);
  return true;
}

gt_tensor gt_unique(gt_tensor x, int64_t dim, bool consecutive, int64_t size, gt_tensor *inverse,
                    gt_tensor *counts) {
  static const op UNIQUE = {.name = "unique",
                            .operands = "x",
                            .inputs = 1,
                            .rule_text = "as sort and gather; the results are split as x is",
                            .compose = unique_compose};
  gt_tensor outputs[MOST_OUTPUTS];
  op_apply_all(
      &(op_call){.op = &UNIQUE, .in = {x}, .attributes = &(uniqueness){dim, size, consecutive}},
      outputs);
  gt_tensor *const wanted[] = {inverse, counts};
  for (int i = 0; i < 2; i++) {
    if (wanted[i])
      *wanted[i] = outputs[1 + i];
    else
      gt_release(outputs[1 + i]);
  }
  return outputs[0];
}

typedef struct binning {
  int64_t least, size;
  double low, high;
} binning;

static bool bincount_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  binning how = *(const binning *)call->attributes;
  gt_shape shape = gt_shape_of(call->in[0]);
  gt_shape weighed = dtypes[1] ? gt_shape_of(call->in[1]) : shape;
  if (dtype_traits_of(dtypes[0])->kind != KIND_INTEGER || shape.ndim != 1 ||
      !shape_equal(&shape, &weighed))
    return op_refuse(call, NULL, "it takes a vector of integers, and weights of the same shape");
  if (how.least < 0 || how.size < -1)
    return op_refuse(call, NULL, "a length cannot be negative");
  gt_tensor x = as_dtype(without_partial(call->op->name, call->in[0]), GT_I64);
  if (how.size < 0 && shape.dims[0] > 0) {
    gt_tensor marked = gt_where(gt_lt(x, gt_integer(0)), gt_integer(INT64_MAX), x);
    if (!read_count(gt_max(marked, GT_ALL_DIMS, false), &how.size))
      return false;
    if (how.size == INT64_MAX)
      return op_refuse(call, NULL, "a number is negative");
    how.size++;
  }
  gt_tensor weights = dtypes[1]
                          ? as_dtype(gt_detach(call->in[1]), dtypes[1] == GT_F32 ? GT_F32 : GT_F64)
                          : gt_ones(shape, GT_I64, gt_layout_of(x));
  outputs[0] = totals_at(x, weights, max64(how.size, how.least));
  return true;
}

gt_tensor gt_bincount(gt_tensor x, gt_tensor weights, int64_t least, int64_t size) {
  static const op BINCOUNT = {.name = "bincount",
                              .operands = "x,weights",
                              .inputs = 2,
                              .optional = INPUT(1),
                              .rule_text = "a split gives P",
                              .compose = bincount_compose};
  return op_apply(
      &(op_call){.op = &BINCOUNT, .in = {x, weights}, .attributes = &(binning){least, size}});
}

static bool histc_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  const binning *how = call->attributes;
  if (how->size < 1 || !(how->low <= how->high) || !isfinite(how->high - how->low))
    return op_refuse(call, NULL, "it needs a bin at least, and finite bounds in order");
  gt_dtype compute = dtype_is_float(dtypes[0]) ? dtype_compute(dtypes[0]) : GT_F64;
  gt_tensor x = as_dtype(without_partial(call->op->name, gt_detach(call->in[0])), compute);
  gt_shape shape = gt_shape_of(x);
  bool measures = how->low == how->high && shape_count(&shape) > 0;
  gt_tensor low = measures ? gt_min(x, GT_ALL_DIMS, false)
                           : gt_full(GT_SCALAR, how->low, compute, everywhere(x));
  gt_tensor high = measures ? gt_max(x, GT_ALL_DIMS, false)
                            : gt_full(GT_SCALAR, how->high, compute, everywhere(x));
  gt_tensor widening = gt_cast(gt_eq(low, high), compute);
  low = gt_sub(low, widening);
  high = gt_add(high, widening);
  gt_tensor place = gt_div(gt_mul(gt_sub(x, low), gt_integer(how->size)), gt_sub(high, low));
  gt_tensor bin = gt_clamp(gt_cast(place, GT_I64), gt_integer(0), gt_integer(how->size - 1));
  gt_tensor inside = gt_cast(gt_logical_and(gt_ge(x, low), gt_le(x, high)), GT_I64);
  outputs[0] = gt_cast(totals_at(flattened(bin), flattened(inside), how->size), dtypes[0]);
  return true;
}

gt_tensor gt_histc(gt_tensor x, int64_t bins, double low, double high) {
  static const op HISTC = {.name = "histc",
                           .operands = "x",
                           .inputs = 1,
                           .rule_text = "as reshape to a vector; then it reduces the counts",
                           .compose = histc_compose};
  return op_apply(
      &(op_call){.op = &HISTC, .in = {x}, .attributes = &(binning){0, bins, low, high}});
}
