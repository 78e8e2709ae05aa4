/* The grouped matrix product. Its form with groups of rows and its form with groups of terms are
 * each other's gradients. Every rank has all the groups' ends, and takes its share of them. */
#include "kernels/grouped.h"

#include "engine/autograd/node.h"
#include "ops/experts/experts.h"

enum { A, B, ENDS };

typedef struct grouping {
  int32_t dtype; /* of the result with groups of terms; by default that of the inputs */
  /* The rest describes a batch of matrices: `b` with groups of rows, and else the result. */
  int32_t gradient_dtype;
  int32_t is_transposed; /* in this rank's memory */
} grouping;

static const op OVER_TERMS;

static bool infer_either(const op_call *call, layout_rule *rule, int64_t rows) {
  if (rows > INT32_MAX)
    return op_refuse(call, "Multiply it in parts", "the groups must span fewer than 2^31 elements");
  return require_floats(call, rule, INPUT(A) | INPUT(B)) && require_indices(call, rule, ENDS);
}

static bool rows_infer(const op_call *call, layout_rule *rule) {
  rule->in[ENDS].factors[0] = 0;
  return infer_either(call, rule, rule->in[A].shape.dims[0]);
}

static bool terms_infer(const op_call *call, layout_rule *rule) {
  const grouping *g = call->attributes;
  rule->in[ENDS].factors[0] = 0;
  if (g->dtype)
    rule->out[0].dtype = (gt_dtype)g->dtype;
  return infer_either(call, rule, rule->in[B].shape.dims[0]);
}

/* `rows` and `batch` are this rank's parts, and `ends` is dense. */
static row_groups groups_of(const op_run *run, const array *ends, int input, const box *batch) {
  const box *rows = &run->in_box[input];
  row_groups groups = {.ends = ends->data,
                       .is_wide = ends->dtype == GT_I64,
                       .all_groups = array_count(ends),
                       .first_group = batch->offset[0],
                       .groups = batch->shape.dims[0],
                       .all_rows = run->in_shape[input].dims[0],
                       .first_row = rows->offset[0],
                       .rows = rows->shape.dims[0]};
  groups.expected_rows = groups.rows * groups.groups / max64(groups.all_groups, 1);
  return groups;
}

static void rows_run(const op_run *run) {
  global ends = global_share(run->in_whole[ENDS]);
  if (global_make_dense(&ends))
    kernel_grouped_product(run->device,
                           &(grouped_product_args){run->out[0],
                                                   {run->in[A]},
                                                   run->in[B],
                                                   groups_of(run, &ends.local, A, &run->in_box[B]),
                                                   .zeros_rest = true});
  global_release(&ends);
}

static void terms_run(const op_run *run) {
  const array left = array_transpose(run->in[A], 0, 1);
  global ends = global_share(run->in_whole[ENDS]);
  if (global_make_dense(&ends))
    kernel_grouped_gradient(run->device,
                            &(grouped_gradient_args){run->out[0],
                                                     {&left},
                                                     {run->in[B]},
                                                     groups_of(run, &ends.local, B, run->out_box),
                                                     run->accumulate});
  global_release(&ends);
}

/* The gradient of `weights.mT` lies as `weights` does, so that nothing has to transpose it. */
static void terms_arrange(const op_run *run, int output, array *out) {
  (void)output;
  if (((const grouping *)run->attributes)->is_transposed) {
    out->stride[1] = 1;
    out->stride[2] = out->shape.dims[1];
  }
}

static gt_tensor transposed(gt_tensor t) {
  return gt_transpose(t, -1, -2);
}

static void rows_backward(op_backward *pass) {
  const grouping *forward = pass->attributes;
  const grouping g = {.dtype = forward->gradient_dtype, .is_transposed = forward->is_transposed};
  if (pass->needs[A]) {
    const gt_tensor weights = transposed(pass->in[B]);
    pass->din[A] = gt_grouped_mm(pass->dout[0], weights, pass->in[ENDS]);
    gt_release(weights); /* a cast of them can then make room for their gradient */
    gt_release(pass->in[B]);
  }
  if (pass->needs[B])
    pass->din[B] = op_apply(&(op_call){
        .op = &OVER_TERMS,
        .in = {transposed(pass->in[A]), pass->dout[0], pass->in[ENDS]},
        .attributes = &g,
        .preferred = pass->input[B].layout,
        .accumulate = dtype_is_half(pass->input[B].dtype) ? GT_NONE : pass->existing[B]});
}

static void terms_backward(op_backward *pass) {
  if (pass->needs[A])
    pass->din[A] = gt_grouped_mm(pass->dout[0], transposed(pass->in[B]), pass->in[ENDS]);
  if (pass->needs[B])
    pass->din[B] = gt_grouped_mm(transposed(pass->in[A]), pass->dout[0], pass->in[ENDS]);
}

#define GROUPED_OP                                                                                 \
  .name = "grouped_mm", .operands = "a,b,ends", .inputs = 3, .attribute_bytes = sizeof(grouping),  \
  .planned_bytes = sizeof(int32_t), .linear = "0|1", .strided = true, .is_costly = true,           \
  .saves = INPUT(A) | INPUT(B) | INPUT(ENDS), .bilinear = true,                                    \
  .remedy = "For groups of rows, a is [M, K], b is [G, K, N] and the ends are [G]"

static const op OVER_ROWS = {
    GROUPED_OP,          .factors = "mk,gkn,g->mn", .rule_text = "the ends are gathered",
    .infer = rows_infer, .run = rows_run,           .backward = rows_backward,
    .frees_inputs = true};
static const op OVER_TERMS = {
    GROUPED_OP,           .factors = "mk,kn,g->gmn", .rule_text = "the ends are gathered",
    .infer = terms_infer, .run = terms_run,          .arrange = terms_arrange,
    .accumulates = true,  .backward = terms_backward};

gt_dtype weight_gradient_dtype(const tensor *weight) {
  gt_dtype dtype = weight->value.local.dtype;
  if (!weight->parameter.is_parameter)
    return GT_DTYPE_DEFAULT;
  for (const node *n = weight->autograd.node; n && n->op->narrow_gradient; n = n->edges[0].node)
    dtype = n->inputs[0].dtype;
  return dtype == GT_F32 ? GT_F32 : GT_DTYPE_DEFAULT;
}

gt_tensor gt_grouped_mm(gt_tensor a, gt_tensor b, gt_tensor ends) {
  const tensor *left = handle_resolve(OVER_ROWS.name, a);
  const tensor *right = left ? handle_resolve(OVER_ROWS.name, b) : NULL;
  if (!right || (!handle_is_none(ends) && !handle_resolve(OVER_ROWS.name, ends)))
    return FAILED;
  const gt_shape *shapes[] = {&left->value.shape, &right->value.shape};
  const bool are_batches = shapes[A]->ndim == 3 && shapes[B]->ndim == 3;
  const array *matrices = &right->value.local;
  const grouping g = {.gradient_dtype = (int32_t)weight_gradient_dtype(right),
                      .is_transposed = shapes[B]->ndim == 3 && matrices->stride[1] == 1};
  op_call call = {.op = &OVER_ROWS, .in = {a, b, ends}, .attributes = &g};
  if (are_batches != handle_is_none(ends) ||
      (are_batches && shapes[A]->dims[0] != shapes[B]->dims[0])) {
    op_refuse(&call, OVER_ROWS.remedy,
              "it takes the groups' ends, or else two batches of as many matrices");
    return FAILED;
  }
  if (are_batches)
    return gt_matmul(a, b);
  if (shapes[A]->ndim != 3 || shapes[B]->ndim != 2) {
    call.op = shapes[B]->ndim == 2 ? &OVER_TERMS : &OVER_ROWS;
    return op_apply(&call);
  }
  gt_scope scope = gt_scope_begin();
  const gt_tensor product = gt_grouped_mm(transposed(b), transposed(a), ends);
  return gt_scope_return(scope, gt_is_null(product) ? FAILED : gt_contiguous(transposed(product)));
}
