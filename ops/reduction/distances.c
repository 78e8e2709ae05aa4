/* Distances, angles and scalings, composed from norms. In f16 and bf16 they work in f32. */
#include "ops/common.h"

typedef struct measure {
  double order, bound;
  gt_dims dims;
  bool by_product;
} measure;

typedef gt_tensor measure_function(const op_call *call, const measure *m, gt_tensor a, gt_tensor b);

typedef struct measure_op {
  op op;
  measure_function *function;
} measure_op;

static bool measure_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  gt_dtype dtype = dtype_promote(dtypes[0], dtypes[1]);
  gt_tensor wide[2] = {0};
  if (!dtype_is_float(dtype))
    return op_refuse(call, "Use gt_cast", "it takes floats");
  for (int i = 0; i < call->op->inputs; i++)
    wide[i] = as_dtype(without_partial(call->op->name, call->in[i]), dtype_compute(dtype));
  gt_tensor result =
      ((const measure_op *)call->op)->function(call, call->attributes, wide[0], wide[1]);
  outputs[0] = gt_is_null(result) ? result : as_dtype(result, dtype);
  return !gt_is_null(result);
}

#define MEASURE(op_name, count, names, text)                                                       \
  {                                                                                                \
    {.name = #op_name,                                                                             \
     .operands = (names),                                                                          \
     .inputs = (count),                                                                            \
     .rule_text = (text),                                                                          \
     .compose = measure_compose},                                                                  \
        op_name##_of                                                                               \
  }

static gt_tensor apply(const measure_op *definition, gt_tensor a, gt_tensor b, measure m) {
  return op_apply(&(op_call){.op = &definition->op, .in = {a, b}, .attributes = &m});
}

static gt_tensor squared_lengths(gt_tensor rows) {
  return gt_sum(gt_mul(rows, rows), GT_DIMS(-1), true);
}

static gt_tensor cdist_of(const op_call *call, const measure *m, gt_tensor a, gt_tensor b) {
  if (gt_shape_of(a).ndim < 2 || gt_shape_of(b).ndim < 2 || gt_size(a, -1) != gt_size(b, -1) ||
      !(m->order >= 0)) {
    op_refuse(call, NULL, "it needs rows of one length, and an order that is not negative");
    return FAILED;
  }
  if (m->order != 2 || !m->by_product)
    return gt_norm(gt_sub(gt_unsqueeze(a, -2), gt_unsqueeze(b, -3)), m->order, GT_DIMS(-1), false);
  gt_tensor lengths = gt_add(squared_lengths(a), gt_transpose(squared_lengths(b), -1, -2));
  gt_tensor products = gt_matmul(gt_mul(a, gt_scalar(2)), gt_transpose(b, -1, -2));
  /* relu's gradient at 0 is 0, whatever the root's is. */
  return gt_sqrt(gt_relu(gt_sub(lengths, products)));
}

gt_tensor gt_cdist(gt_tensor a, gt_tensor b, double order, bool by_product) {
  static const measure_op CDIST = MEASURE(cdist, 2, "a,b", "as norm, or as matmul");
  return apply(&CDIST, a, b, (measure){.order = order, .by_product = by_product});
}

static gt_tensor normalize_of(const op_call *call, const measure *m, gt_tensor x, gt_tensor none) {
  (void)call;
  return gt_div(x, gt_clamp(gt_norm(x, m->order, m->dims, true), gt_scalar(m->bound), none));
}

gt_tensor gt_normalize(gt_tensor x, double order, gt_dims dims, double least) {
  static const measure_op NORMALIZE = MEASURE(normalize, 1, "x", "as norm");
  return apply(&NORMALIZE, x, GT_NONE, (measure){order, least, dims});
}

/* As in PyTorch, the gradient does not see the clamp. */
static gt_tensor direction(gt_tensor x, const gt_shape *shape, const measure *m) {
  x = gt_expand(x, *shape);
  gt_tensor length = gt_norm(x, 2, m->dims, true);
  gt_tensor lacking = gt_detach(gt_relu(gt_sub(gt_scalar(m->bound), length)));
  return gt_div(x, gt_add(length, lacking));
}

static gt_tensor cosine_similarity_of(const op_call *call, const measure *m, gt_tensor a,
                                      gt_tensor b) {
  gt_shape shape = gt_shape_of(a);
  gt_shape other = gt_shape_of(b);
  if (shape_broadcast(&shape, &other))
    return gt_sum(gt_mul(direction(a, &shape, m), direction(b, &shape, m)), m->dims, false);
  op_refuse(call, NULL, "the sizes do not broadcast");
  return FAILED;
}

gt_tensor gt_cosine_similarity(gt_tensor a, gt_tensor b, int64_t dim, double least) {
  static const measure_op COSINE = MEASURE(cosine_similarity, 2, "a,b", "as norm and sum");
  return apply(&COSINE, a, b, (measure){2, least, GT_DIMS(dim)});
}

static gt_tensor renorm_of(const op_call *call, const measure *m, gt_tensor x, gt_tensor none) {
  (void)none;
  const double margin = 1e-7; /* PyTorch's, which leaves the norm just under the bound */
  int64_t ndim = gt_shape_of(x).ndim;
  int64_t dim = m->dims.dims[0];
  if (ndim < 2 || !(m->order > 0) || !(m->bound >= 0)) {
    op_refuse(call, NULL,
              "it needs 2 dimensions or more, a positive order, and a bound of at least 0");
    return FAILED;
  }
  if (!dim_resolve(call->op->name, ndim, &dim))
    return FAILED;
  gt_dims others = {ndim - 1};
  for (int64_t d = 0; d < others.ndim; d++)
    others.dims[d] = d + (d >= dim);
  gt_tensor norm = gt_norm(x, m->order, others, true);
  gt_tensor scale = gt_div(gt_scalar(m->bound), gt_add(norm, gt_scalar(margin)));
  return gt_mul(x, gt_where(gt_gt(norm, gt_scalar(m->bound)), scale, gt_integer(1)));
}

gt_tensor gt_renorm(gt_tensor x, double order, int64_t dim, double most) {
  static const measure_op RENORM = MEASURE(renorm, 1, "x", "as norm");
  return apply(&RENORM, x, GT_NONE, (measure){order, most, GT_DIMS(dim)});
}
