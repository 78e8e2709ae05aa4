/* The other dropouts, which draw their masks by gt_dropout of ones. */
#include "ops/shaping/compose.h"

#include <math.h>

typedef struct dropping {
  double probability;
  int64_t dims;
} dropping;

enum { ZERO, ALPHA }; /* `variant` */

/* What SELU gives for a very negative input. */
static const double SELU_FLOOR = -1.7580993408473766;

static bool dropping_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  const dropping *given = call->attributes;
  const double p = given->probability;
  const gt_tensor x = call->in[0];
  gt_shape shape = gt_shape_of(x);
  if (!dtype_is_float(dtypes[0]))
    return op_refuse(call, "Use gt_cast", "it takes floats");
  if (given->dims < 0 || given->dims > shape.ndim)
    return op_refuse(call, NULL, "the mask cannot vary along %lld dimensions",
                     (long long)given->dims);
  gt_layout layout = layout_replace(gt_layout_of(x), GT_P, GT_B);
  for (int64_t d = given->dims; d < shape.ndim; d++) {
    shape.dims[d] = 1;
    layout = layout_replace(layout, GT_S(d), GT_B);
  }
  gt_tensor mask = gt_dropout(gt_ones(shape, dtype_compute(dtypes[0]), layout), p);
  if (call->op->variant == ZERO || p == 1) {
    outputs[0] = as_dtype(gt_mul(x, mask), dtypes[0]);
    return true;
  }
  /* This line restores the mean and the variance. */
  const double slope = 1 / sqrt((1 - p) * (1 + p * SELU_FLOOR * SELU_FLOOR));
  gt_tensor dropped = gt_where(gt_eq(mask, gt_integer(0)), gt_scalar(SELU_FLOOR),
                               as_dtype(x, dtype_compute(dtypes[0])));
  outputs[0] =
      as_dtype(gt_mul(gt_sub(dropped, gt_scalar(p * SELU_FLOOR)), gt_scalar(slope)), dtypes[0]);
  return true;
}

#define DROPPING(op_name, kind)                                                                    \
  { COMPOSED(op_name, "x", 1, 1, dropping_compose, "keeps every split"), .variant = (kind) }
static const op FEATURE_DROPOUT = DROPPING("feature_dropout", ZERO);
static const op ALPHA_DROPOUT = DROPPING("alpha_dropout", ALPHA);

gt_tensor gt_feature_dropout(gt_tensor x, double probability, int64_t dims) {
  const dropping given = {probability, dims};
  return op_apply(&(op_call){.op = &FEATURE_DROPOUT, .in = {x}, .attributes = &given});
}

gt_tensor gt_alpha_dropout(gt_tensor x, double probability, int64_t dims) {
  const dropping given = {probability, dims};
  return op_apply(&(op_call){.op = &ALPHA_DROPOUT, .in = {x}, .attributes = &given});
}
