/* Ops that choose between values: where, clamp, masked_fill, tril and triu. */
#include "ops/elementwise/map.h"

#include <math.h>

static void where_backward(op_backward *pass) {
  if (pass->needs[1])
    map_set_gradient(pass, 1, gt_where(pass->in[0], pass->dout[0], gt_integer(0)));
  if (pass->needs[2])
    map_set_gradient(pass, 2, gt_where(pass->in[0], gt_integer(0), pass->dout[0]));
}

static const op WHERE = {TERNARY_OP("where", MAP_WHERE, "condition,a,b"), .linear = "12",
                         .backward = where_backward, .saves = INPUT(0)};

gt_tensor gt_where(gt_tensor condition, gt_tensor a, gt_tensor b) {
  return map_apply(&WHERE, (gt_tensor[]){condition, a, b});
}

static gt_tensor saved_bound(const op_backward *pass, int input, double open) {
  gt_tensor bound = map_saved(pass, input);
  return handle_is_none(bound) ? gt_scalar(open) : bound;
}

static void clamp_backward(op_backward *pass) {
  gt_tensor x = pass->in[0];
  gt_tensor low = saved_bound(pass, 1, -INFINITY);
  gt_tensor high = saved_bound(pass, 2, INFINITY);
  for (int i = 0; i < 3; i++) {
    if (!pass->needs[i])
      continue;
    gt_tensor chosen = i == 0   ? gt_logical_and(gt_ge(x, low), gt_le(x, high))
                       : i == 1 ? gt_lt(x, low)
                                : gt_logical_or(gt_gt(x, high), gt_lt(high, low));
    if (i == 1 && !handle_is_none(map_saved(pass, 2)))
      chosen = gt_logical_and(chosen, gt_lt(low, high));
    map_set_gradient(pass, i, gt_where(chosen, pass->dout[0], gt_integer(0)));
  }
}

static const op CLAMP = {TERNARY_OP("clamp", MAP_CLAMP, "x,low,high"), .backward = clamp_backward,
                         .saves = INPUT(0) | INPUT(1) | INPUT(2)};

gt_tensor gt_clamp(gt_tensor x, gt_tensor low, gt_tensor high) {
  if (!handle_resolve("clamp", x))
    return FAILED;
  if (handle_is_none(low) && handle_is_none(high)) {
    gt_fail("clamp: both bounds are GT_NONE. Give one at least");
    return FAILED;
  }
  return map_apply(&CLAMP, (gt_tensor[]){x, low, high});
}

static bool masked_fill_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  gt_tensor x = call->in[0];
  gt_shape shape = gt_shape_of(x);
  gt_shape both = gt_shape_of(call->in[1]);
  if (dtypes[1] != GT_BOOL)
    return op_refuse(call, "Make one with a comparison", "the mask must be bool");
  if (!shape_broadcast(&both, &shape) || !shape_equal(&both, &shape))
    return op_refuse(call, NULL, "the mask must broadcast to the shape of x");
  double value = *(const double *)call->attributes;
  int64_t whole = value != 0;
  if (dtypes[0] != GT_BOOL)
    element_store(&whole, GT_I64, 0, value);
  gt_tensor fill = dtype_is_float(dtypes[0]) ? gt_scalar(value) : gt_integer(whole);
  outputs[0] = as_dtype(gt_where(call->in[1], fill, x), dtypes[0]);
  return true;
}

static const op MASKED_FILL = {.name = "masked_fill",
                               .operands = "x,mask",
                               .inputs = 2,
                               .rule_text = "as where",
                               .compose = masked_fill_compose};

gt_tensor gt_masked_fill(gt_tensor x, gt_tensor mask, double value) {
  return op_apply(&(op_call){.op = &MASKED_FILL, .in = {x, mask}, .attributes = &value});
}

enum { LOWER, UPPER };

static bool triangle_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  (void)dtypes;
  gt_tensor x = call->in[0];
  gt_shape shape = gt_shape_of(x);
  if (shape.ndim < 2)
    return op_refuse(call, NULL, "it needs at least 2 dimensions");
  int64_t rows = shape.dims[shape.ndim - 2];
  int64_t columns = shape.dims[shape.ndim - 1];
  double diagonal = (double)max64(-rows, min64(*(const int64_t *)call->attributes, columns));
  gt_tensor column = gt_arange(0, (double)columns, 1, GT_I64, layout_along(x, shape.ndim - 1));
  gt_tensor edge = gt_unsqueeze(
      gt_arange(diagonal, diagonal + (double)rows, 1, GT_I64, layout_along(x, shape.ndim - 2)), 1);
  gt_tensor outside = call->op->variant == LOWER ? gt_gt(column, edge) : gt_lt(column, edge);
  outputs[0] = gt_masked_fill(x, outside, 0);
  return true;
}

#define TRIANGLE(op_name, side)                                                                    \
  {                                                                                                \
    .name = (op_name), .variant = (side), .operands = "x", .inputs = 1,                            \
    .rule_text = "keeps every split", .compose = triangle_compose                                  \
  }

static const op TRIL = TRIANGLE("tril", LOWER);
static const op TRIU = TRIANGLE("triu", UPPER);

gt_tensor gt_tril(gt_tensor x, int64_t diagonal) {
  return op_apply(&(op_call){.op = &TRIL, .in = {x}, .attributes = &diagonal});
}

gt_tensor gt_triu(gt_tensor x, int64_t diagonal) {
  return op_apply(&(op_call){.op = &TRIU, .in = {x}, .attributes = &diagonal});
}
