/* The ops of activation.h that are not rows of the table of maps. */
#include "ops/elementwise/formula.h"

#define SELU_ALPHA 1.6732632423543772848
#define SELU_SCALE 1.0507009873554804934

FORMULA_OF_ONE(selu, AS_FLOATS, gt_mul(gt_elu(x[0], SELU_ALPHA), gt_scalar(SELU_SCALE)))
FORMULA_OF_ONE(softsign, AS_FLOATS, gt_div(x[0], gt_add(gt_abs(x[0]), gt_integer(1))))
FORMULA_OF_ONE(tanhshrink, AS_FLOATS, gt_sub(x[0], gt_tanh(x[0])))

FORMULA(softplus, 1, "x", AS_FLOATS) {
  gt_tensor steep = p[0] == 1 ? x[0] : gt_mul(x[0], gt_scalar(p[0]));
  gt_tensor curve = gt_logaddexp(steep, gt_scalar(0));
  return gt_where(gt_gt(steep, gt_scalar(p[1])), x[0],
                  p[0] == 1 ? curve : gt_div(curve, gt_scalar(p[0])));
}

gt_tensor gt_softplus(gt_tensor x, double beta, double limit) {
  return formula_apply(&softplus_formula, &x, (double[]){beta, limit}, 0);
}

FORMULA(hardtanh, 1, "x", AS_GIVEN) {
  gt_tensor low = constant_beside(x[0], p[0]);
  gt_tensor high = constant_beside(x[0], p[1]);
  gt_tensor outside = gt_logical_or(gt_le(x[0], low), gt_ge(x[0], high));
  return gt_where(outside, gt_clamp(gt_detach(x[0]), low, high), x[0]);
}

gt_tensor gt_hardtanh(gt_tensor x, double low, double high) {
  if (low <= high)
    return formula_apply(&hardtanh_formula, &x, (double[]){low, high}, 0);
  gt_fail("hardtanh: the lower bound %g is above the upper one, %g", low, high);
  return FAILED;
}

FORMULA(threshold, 1, "x", AS_GIVEN) {
  return gt_masked_fill(x[0], gt_le(x[0], constant_beside(x[0], p[0])), p[1]);
}

gt_tensor gt_threshold(gt_tensor x, double limit, double value) {
  return formula_apply(&threshold_formula, &x, (double[]){limit, value}, 0);
}

static bool prelu_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  gt_shape shape = gt_shape_of(call->in[0]);
  gt_shape given = gt_shape_of(call->in[1]);
  int64_t slopes = shape_count(&given);
  if (!dtype_is_float(dtypes[0]) || dtypes[0] != dtypes[1])
    return op_refuse(call, "Use gt_cast or autocast", "it takes floats of one dtype");
  if (given.ndim > 1 || (slopes != 1 && (shape.ndim < 2 || slopes != shape.dims[1])))
    return op_refuse(call, NULL, "the weight needs one slope, or one for each channel");
  for (int d = 0; d < shape.ndim; d++)
    shape.dims[d] = d == 1 ? slopes : 1;
  gt_tensor x = without_partial(call->op->name, call->in[0]);
  outputs[0] = gt_where(gt_gt(x, gt_integer(0)), x, gt_mul(x, gt_reshape(call->in[1], shape)));
  return true;
}

static const op PRELU = {.name = "prelu",
                         .operands = "x,weight",
                         .inputs = 2,
                         .rule_text = "keeps every split",
                         .compose = prelu_compose};

gt_tensor gt_prelu(gt_tensor x, gt_tensor weight) {
  return op_apply(&(op_call){.op = &PRELU, .in = {x, weight}});
}

static bool glu_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  int64_t dim = *(const int64_t *)call->attributes;
  gt_shape shape = gt_shape_of(call->in[0]);
  if (!dtype_is_float(dtypes[0]))
    return op_refuse(call, "Use gt_cast", "it takes floats");
  if (!dim_resolve(call->op->name, shape.ndim, &dim))
    return false;
  if (shape.dims[dim] % 2)
    return op_refuse(call, NULL, "the size of dimension %d must be even", (int)dim);
  int64_t half = shape.dims[dim] / 2;
  gt_tensor x = without_partial(call->op->name, call->in[0]);
  gt_tensor gate = gt_sigmoid(gt_slice(x, dim, half, 2 * half, 1));
  outputs[0] = gt_mul(gt_slice(x, dim, 0, half, 1), gate);
  return true;
}

static const op GLU = {.name = "glu",
                       .operands = "x",
                       .inputs = 1,
                       .rule_text = "as slice and mul",
                       .compose = glu_compose};

gt_tensor gt_glu(gt_tensor x, int64_t dim) {
  return op_apply(&(op_call){.op = &GLU, .in = {x}, .attributes = &dim});
}
