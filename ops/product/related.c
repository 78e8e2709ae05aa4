/* A product added to a tensor, the Kronecker product and the cross product. */
#include "ops/elementwise/formula.h"

enum { OF_MATRICES, OF_BATCH, OF_VECTORS };

typedef struct scales {
  double beta, alpha;
} scales;

static gt_tensor scaled(gt_tensor x, double scale) {
  return scale == 1 ? x : as_dtype(gt_mul(x, constant_beside(x, scale)), gt_dtype_of(x));
}

static bool is_linear_layer(const op_call *call, const gt_dtype *dtypes) {
  const scales *by = call->attributes;
  gt_shape x = gt_shape_of(call->in[0]);
  gt_shape a = gt_shape_of(call->in[1]);
  gt_shape b = gt_shape_of(call->in[2]);
  return call->op->variant == OF_MATRICES && by->beta == 1 && by->alpha == 1 && x.ndim == 1 &&
         a.ndim == 2 && b.ndim == 2 && x.dims[0] == b.dims[1] && a.dims[1] == b.dims[0] &&
         dtypes[0] == dtypes[2];
}

static bool add_product_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  const scales *by = call->attributes;
  gt_tensor x = call->in[0];
  if (is_linear_layer(call, dtypes)) {
    outputs[0] = gt_linear(call->in[1], gt_transpose(call->in[2], 0, 1), x);
    return true;
  }
  gt_tensor product = call->op->variant == OF_BATCH     ? gt_einsum("bmk,bkn->mn", &call->in[1], 2)
                      : call->op->variant == OF_VECTORS ? gt_outer(call->in[1], call->in[2])
                                                        : gt_matmul(call->in[1], call->in[2]);
  if (gt_is_null(product))
    return false;
  gt_shape shape = gt_shape_of(product);
  gt_shape both = gt_shape_of(x);
  if (!shape_broadcast(&both, &shape) || !shape_equal(&both, &shape))
    return op_refuse(call, NULL, "x must broadcast to the product's shape, %s",
                     shape_text(&shape).text);
  if (by->beta == 0) {
    gt_layout everywhere = gt_layout_broadcast(gt_layout_of(x).placement);
    x = gt_masked_fill(x, gt_ones(GT_SCALAR, GT_BOOL, everywhere), 0);
  }
  /* Scaled terms of 16 bits are rounded only as a sum. */
  const gt_dtype dtype = gt_dtype_of(product);
  const bool widens =
      (by->alpha != 1 || by->beta != 1) && dtype_is_float(dtype) && gt_dtype_of(x) == dtype;
  if (widens) {
    x = as_dtype(x, dtype_compute(dtype));
    product = as_dtype(product, dtype_compute(dtype));
  }
  const gt_tensor sum = gt_add(scaled(x, by->beta), scaled(product, by->alpha));
  outputs[0] = widens ? as_dtype(sum, dtype) : sum;
  return true;
}

#define ADD_PRODUCT(op_name, kind, text)                                                           \
  gt_tensor gt_##op_name(gt_tensor x, gt_tensor a, gt_tensor b, double beta, double alpha) {       \
    static const op definition = {.name = #op_name,                                                \
                                  .variant = (kind),                                               \
                                  .operands = "x,a,b",                                             \
                                  .inputs = 3,                                                     \
                                  .rule_text = (text),                                             \
                                  .compose = add_product_compose};                                 \
    return op_apply(                                                                               \
        &(op_call){.op = &definition, .in = {x, a, b}, .attributes = &(scales){beta, alpha}});     \
  }

ADD_PRODUCT(addmm, OF_MATRICES, "as matmul and add")
ADD_PRODUCT(addbmm, OF_BATCH, "as einsum and add")
ADD_PRODUCT(addr, OF_VECTORS, "as outer and add")

/* Puts a dimension of size 1 after each of the last `ndim`, or before each. */
static gt_tensor interleaved(gt_tensor t, int64_t ndim, bool after) {
  for (int64_t d = gt_shape_of(t).ndim; d < ndim; d++)
    t = gt_unsqueeze(t, 0);
  for (int64_t d = 0; d < ndim; d++)
    t = gt_unsqueeze(t, 2 * d + after);
  return t;
}

static bool kron_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  (void)dtypes;
  gt_shape shape = {max64(gt_shape_of(call->in[0]).ndim, gt_shape_of(call->in[1]).ndim)};
  if (shape.ndim > GT_MAX_DIMS / 2)
    return op_refuse(call, NULL, "each may have at most %d dimensions", GT_MAX_DIMS / 2);
  gt_tensor blocks = gt_mul(interleaved(call->in[0], shape.ndim, true),
                            interleaved(call->in[1], shape.ndim, false));
  gt_shape apart = gt_shape_of(blocks);
  for (int d = 0; d < shape.ndim; d++)
    shape.dims[d] = apart.dims[2 * d] * apart.dims[2 * d + 1];
  outputs[0] = gt_reshape(blocks, shape);
  return true;
}

static const op KRON = {.name = "kron",
                        .operands = "a,b",
                        .inputs = 2,
                        .rule_text = "as mul and reshape",
                        .compose = kron_compose};

gt_tensor gt_kron(gt_tensor a, gt_tensor b) {
  return op_apply(&(op_call){.op = &KRON, .in = {a, b}});
}

/* Each vector, starting from its element number `first`. */
static gt_tensor rotated(gt_tensor t, int64_t dim, int64_t first) {
  return gt_concat((gt_tensor[]){gt_slice(t, dim, first, 3, 1), gt_slice(t, dim, 0, first, 1)}, 2,
                   dim);
}

static bool cross_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  int64_t dim = *(const int64_t *)call->attributes;
  gt_shape shapes[] = {gt_shape_of(call->in[0]), gt_shape_of(call->in[1])};
  if (!dim_resolve(call->op->name, shapes[0].ndim, &dim))
    return false;
  if (shapes[0].ndim != shapes[1].ndim || shapes[0].dims[dim] != 3 || shapes[1].dims[dim] != 3)
    return op_refuse(call, NULL, "both need as many dimensions, and size 3 in dimension %d",
                     (int)dim);
  gt_dtype dtype = dtype_promote(dtypes[0], dtypes[1]);
  gt_dtype wide = dtype_is_half(dtype) ? GT_F32 : dtype;
  gt_tensor a = as_dtype(without_partial(call->op->name, call->in[0]), wide);
  gt_tensor b = as_dtype(without_partial(call->op->name, call->in[1]), wide);
  gt_tensor product = gt_sub(gt_mul(rotated(a, dim, 1), rotated(b, dim, 2)),
                             gt_mul(rotated(a, dim, 2), rotated(b, dim, 1)));
  outputs[0] = as_dtype(product, dtype);
  return true;
}

static const op CROSS = {.name = "cross",
                         .operands = "a,b",
                         .inputs = 2,
                         .rule_text = "keeps the splits of the other dimensions",
                         .compose = cross_compose};

gt_tensor gt_cross(gt_tensor a, gt_tensor b, int64_t dim) {
  return op_apply(&(op_call){.op = &CROSS, .in = {a, b}, .attributes = &dim});
}
