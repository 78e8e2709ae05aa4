/* The leaky ReLU whose slopes are random. */
#include "ops/shaping/compose.h"

static bool rrelu_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  const double *range = call->attributes;
  const gt_tensor x = call->in[0];
  if (!dtype_is_float(dtypes[0]))
    return op_refuse(call, "Use gt_cast", "it takes floats");
  if (!(range[0] <= range[1]))
    return op_refuse(call, NULL, "lower must be at most upper, but they are %g and %g", range[0],
                     range[1]);
  const gt_tensor drawn = gt_rand(gt_shape_of(x), dtype_compute(dtypes[0]),
                                  layout_replace(gt_layout_of(x), GT_P, GT_B));
  const gt_tensor slope =
      gt_add(gt_mul(drawn, gt_scalar(range[1] - range[0])), gt_scalar(range[0]));
  outputs[0] =
      as_dtype(gt_mul(x, gt_where(gt_gt(x, gt_integer(0)), gt_integer(1), slope)), dtypes[0]);
  return true;
}

static const op RRELU = {COMPOSED("rrelu", "x", 1, 1, rrelu_compose, "keeps every split")};

gt_tensor gt_rrelu(gt_tensor x, double lower, double upper) {
  const double range[] = {lower, upper};
  return op_apply(&(op_call){.op = &RRELU, .in = {x}, .attributes = range});
}
