#include "ops/product/contraction.h"

#include "runtime/allocator.h"

static bool contraction_infer(const op_call *call, layout_rule *rule) {
  const contraction *g = call->attributes;
  rule_operand *a = &rule->in[0];
  rule_operand *b = &rule->in[1];
  rule_operand *out = &rule->out[0];
  operand_number_factors(a);
  operand_follow(out, a);
  out->shape.ndim = g->batch + g->rows;
  for (int d = 0; d < b->shape.ndim; d++) {
    if (d < g->batch + g->inner) {
      b->factors[d] = a->factors[d < g->batch ? d : d + g->rows];
      continue;
    }
    out->factors[out->shape.ndim] = b->factors[d] = (factor)('a' + d);
    out->shape.dims[out->shape.ndim++] = b->shape.dims[d];
  }
  return require_floats(call, rule, INPUT(0) | INPUT(1));
}

/* The batch's dimensions stay apart if there is room, since strides seldom let them merge. */
static gt_shape as_matrices(const gt_shape *shape, int64_t batch, int64_t rows) {
  gt_shape merged = batch + 2 <= GT_MAX_DIMS ? *shape : GT_SHAPE(shape_span(shape, 0, batch));
  merged.ndim = batch + 2 <= GT_MAX_DIMS ? batch : 1;
  merged.dims[merged.ndim++] = shape_span(shape, batch, batch + rows);
  merged.dims[merged.ndim++] = shape_span(shape, batch + rows, shape->ndim);
  return merged;
}

/* Where the strides allow no view, it sets `*copy` to the memory of one. */
static bool view_or_copy(const array *given, gt_shape shape, array *view, storage **copy) {
  if (array_reshape(given, &shape, view))
    return true;
  *copy = storage_create(given->device, array_bytes(given));
  if (!*copy)
    return false;
  array dense = array_dense((*copy)->data, given->dtype, given->device, &given->shape);
  array_copy(&dense, given);
  return array_reshape(&dense, &shape, view);
}

static void contraction_run(const op_run *run) {
  const contraction *g = run->attributes;
  gt_shape shape = as_matrices(&run->out[0]->shape, g->batch, g->rows);
  array out = array_dense(run->out[0]->data, run->out[0]->dtype, run->device, &shape);
  array a;
  array b;
  storage *copies[2] = {0};
  if (view_or_copy(run->in[0], as_matrices(&run->in[0]->shape, g->batch, g->rows), &a,
                   &copies[0]) &&
      view_or_copy(run->in[1], as_matrices(&run->in[1]->shape, g->batch, g->inner), &b, &copies[1]))
    kernel_matmul(run->device, &(matmul_args){.out = &out, .a = &a, .b = &b});
  storage_release(copies[0]);
  storage_release(copies[1]);
}

/* Exchanges the `first` dimensions after the batch's with the `second` after those. */
static gt_tensor transposed(gt_tensor t, int64_t batch, int64_t first, int64_t second) {
  gt_dims order = {batch + first + second};
  for (int64_t d = 0; d < order.ndim; d++)
    order.dims[d] = d < batch ? d : d < batch + second ? d + first : d - second;
  return gt_permute(t, order);
}

static void contraction_backward(op_backward *pass) {
  const contraction g = *(const contraction *)pass->attributes;
  if (pass->needs[0])
    pass->din[0] = contract(pass->dout[0], transposed(pass->in[1], g.batch, g.inner, g.columns),
                            (contraction){g.batch, g.rows, g.columns, g.inner});
  if (pass->needs[1])
    pass->din[1] = contract(transposed(pass->in[0], g.batch, g.rows, g.inner), pass->dout[0],
                            (contraction){g.batch, g.inner, g.rows, g.columns});
}

static const op CONTRACTION = {.name = "contraction",
                               .operands = "a,b",
                               .inputs = 2,
                               .attribute_bytes = sizeof(contraction),
                               .planned_bytes = sizeof(contraction),
                               .compared_bytes = sizeof(contraction),
                               .linear = "0|1",
                               .infer = contraction_infer,
                               .run = contraction_run,
                               .is_costly = true,
                               .strided = true,
                               .backward = contraction_backward,
                               .saves = INPUT(0) | INPUT(1),
                               .bilinear = true,
                               .internal = true};

gt_tensor contract(gt_tensor a, gt_tensor b, contraction groups) {
  return op_apply(&(op_call){.op = &CONTRACTION, .in = {a, b}, .attributes = &groups});
}
