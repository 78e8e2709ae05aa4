/* Matrix products, batched and broadcast. */
#include "ops/elementwise/map.h"
#include "ops/product/weight_gradient.h"

static bool matmul_infer(const op_call *call, layout_rule *rule) {
  return require_floats(call, rule, INPUT(0) | INPUT(1));
}

static array with_batch(const array *a, const gt_shape *out) {
  gt_shape shape = *out;
  memcpy(&shape.dims[shape.ndim - 2], &a->shape.dims[a->shape.ndim - 2], 2 * sizeof(int64_t));
  return array_expand(a, &shape);
}

/* A batch times one matrix is one tall product, where the strides allow. */
static void matmul_describe(const op_run *run, recipe *r) {
  const array *left = run->in[0];
  array out = *run->out[0];
  array b = *run->in[1];
  array a;
  array rows = array_rows(&out);
  if (b.shape.ndim == 2 &&
      array_reshape(left, &GT_SHAPE(rows.shape.dims[0], b.shape.dims[0]), &a)) {
    out = rows;
  } else {
    a = with_batch(left, &out.shape);
    b = with_batch(run->in[1], &out.shape);
  }
  r->kind = RECIPE_PRODUCT;
  r->results[0] = out;
  describe_input(r, run, 0, &a);
  describe_input(r, run, 1, &b);
  recipe_add(r, NULL, NULL);
}

static void matmul_backward(op_backward *pass) {
  gt_tensor dout = pass->dout[0];
  if (pass->needs[0])
    map_set_gradient(pass, 0, gt_matmul(dout, gt_transpose(pass->in[1], -1, -2)));
  if (pass->needs[1] && pass->input[1].shape.ndim == 2)
    set_weight_gradient(pass, pass->in[0], dout);
  else if (pass->needs[1])
    map_set_gradient(pass, 1, gt_matmul(gt_transpose(pass->in[0], -1, -2), dout));
}

static const op MATMUL = {.name = "matmul",
                          .operands = "a,b",
                          .inputs = 2,
                          .factors = "...mk,...kn->...mn",
                          .linear = "0|1",
                          .mismatch = "inner or batch sizes differ",
                          .remedy = "Transpose b?",
                          .infer = matmul_infer,
                          .describe = matmul_describe,
                          .strided = true,
                          .is_costly = true,
                          .by_rows = true,
                          .backward = matmul_backward,
                          .saves = INPUT(0) | INPUT(1),
                          .bilinear = true};

static bool vector_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  (void)dtypes;
  gt_shape a = gt_shape_of(call->in[0]);
  gt_shape b = gt_shape_of(call->in[1]);
  if (a.ndim == 0 || b.ndim == 0)
    return op_refuse(call, "Use gt_mul", "each side needs at least 1 dimension");
  if (a.dims[a.ndim - 1] != b.dims[max64(b.ndim - 2, 0)])
    return op_refuse(call, NULL, "inner sizes differ");
  gt_tensor product = gt_matmul(a.ndim == 1 ? gt_unsqueeze(call->in[0], 0) : call->in[0],
                                b.ndim == 1 ? gt_unsqueeze(call->in[1], 1) : call->in[1]);
  outputs[0] = gt_squeeze(product, a.ndim == b.ndim ? GT_DIMS(-2, -1)
                                   : a.ndim == 1    ? GT_DIMS(-2)
                                                    : GT_DIMS(-1));
  return true;
}

static const op VECTOR_MATMUL = {.name = "matmul",
                                 .operands = "a,b",
                                 .inputs = 2,
                                 .factors = "...mk,...kn->...mn",
                                 .linear = "0|1",
                                 .compose = vector_compose};

static bool lacks_matrix(gt_tensor t) {
  const tensor *found = handle_peek(t);
  return found && found->value.shape.ndim < 2;
}

gt_tensor gt_matmul(gt_tensor a, gt_tensor b) {
  const op *definition = lacks_matrix(a) || lacks_matrix(b) ? &VECTOR_MATMUL : &MATMUL;
  return op_apply(&(op_call){.op = definition, .in = {a, b}});
}

static bool outer_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  (void)dtypes;
  if (gt_shape_of(call->in[0]).ndim != 1 || gt_shape_of(call->in[1]).ndim != 1)
    return op_refuse(call, "Use gt_reshape", "each side must be a vector");
  outputs[0] = gt_mul(gt_unsqueeze(call->in[0], 1), call->in[1]);
  return true;
}

static const op OUTER = {.name = "outer",
                         .operands = "a,b",
                         .inputs = 2,
                         .rule_text = "as mul of a column and a row",
                         .compose = outer_compose};

gt_tensor gt_outer(gt_tensor a, gt_tensor b) {
  return op_apply(&(op_call){.op = &OUTER, .in = {a, b}});
}
