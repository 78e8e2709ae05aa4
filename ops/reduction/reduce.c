/* Reductions that are sums, and so give P along a split. */
#include "ops/reduction/reduce.h"

#include "engine/op_plan.h"

#include <math.h>

gt_tensor reduction_apply(const op *definition, gt_tensor x, const gt_dims *dims, bool keep,
                          double parameter) {
  reduction r = {.keep = keep, .parameter = parameter};
  if (!dims_of(definition->name, x, dims, &r.dims))
    return FAILED;
  return op_apply(&(op_call){.op = definition, .in = {x}, .attributes = &r});
}

gt_shape reduced_shape(const gt_shape *shape, dim_set dims, bool keep) {
  gt_shape reduced = {0};
  for (int d = 0; d < shape->ndim; d++)
    if (keep || !dim_set_has(dims, d))
      reduced.dims[reduced.ndim++] = dim_set_has(dims, d) ? 1 : shape->dims[d];
  return reduced;
}

int64_t reduced_count(const gt_shape *shape, dim_set dims) {
  int64_t count = 1;
  for (int d = 0; d < shape->ndim; d++)
    count *= dim_set_has(dims, d) ? shape->dims[d] : 1;
  return count;
}

gt_tensor reduction_result(const op_call *call, gt_tensor kept, gt_dtype dtype) {
  const reduction *r = call->attributes;
  gt_shape shape = gt_shape_of(call->in[0]);
  kept = as_dtype(kept, dtype);
  return r->keep ? kept : gt_reshape(kept, reduced_shape(&shape, r->dims, false));
}

gt_tensor reduction_kept(const op_backward *pass, gt_tensor t) {
  const reduction *r = pass->attributes;
  return r->keep ? t : gt_reshape(t, reduced_shape(&pass->input[0].shape, r->dims, true));
}

enum { PLAIN_SUM, MEAN, PRIVATE_SUM };

static bool sum_infer(const op_call *call, layout_rule *rule) {
  const reduction *r = call->attributes;
  rule_operand *in = &rule->in[0];
  rule_operand *out = &rule->out[0];
  if (call->op->variant == MEAN && !require_floats(call, rule, INPUT(0)))
    return false;
  operand_number_factors(in);
  out->shape = reduced_shape(&in->shape, r->dims, r->keep);
  out->dtype = r->dtype ? (gt_dtype)r->dtype : dtype_is_float(in->dtype) ? in->dtype : GT_I64;
  for (int d = 0, kept = 0; d < in->shape.ndim; d++) {
    if (!dim_set_has(r->dims, d))
      out->factors[r->keep ? d : kept++] = in->factors[d];
    else if (r->function == REDUCE_DEVIATION)
      in->factors[d] = 0;
  }
  rule->linear[0] = r->function == REDUCE_SUM ? INPUT(0) : 0;
  return true;
}

static void sum_describe(const op_run *run, recipe *sum) {
  const reduction *r = run->attributes;
  const gt_shape kept = reduced_shape(&run->in[0]->shape, r->dims, true);
  sum->results[0] = array_dense(NULL, run->out[0]->dtype, run->device, &kept);
  sum->divisor =
      run->op->variant == MEAN ? (double)reduced_count(&run->in_shape[0], r->dims) : r->parameter;
  if (run->op->variant == MEAN && sum->divisor == 0) {
    sum->kind = RECIPE_MAP;
    sum->compute = GT_F64;
    recipe_add(sum, NULL, NULL)->constant.real = NAN;
    return;
  }
  sum->kind = RECIPE_SUM;
  sum->sum_of = (reduce_function)r->function;
  describe_input(sum, run, 0, run->in[0]);
}

/* Everything is done before the expansion, which is only a view. */
static void sum_backward(op_backward *pass) {
  const reduction *r = pass->attributes;
  const tensor_record *x = &pass->input[0];
  gt_tensor each = pass->dout[0];
  if (pass->op->variant == MEAN)
    each = gt_div(each, gt_scalar((double)reduced_count(&x->shape, r->dims)));
  pass->din[0] = gt_expand(reduction_kept(pass, as_dtype(each, x->dtype)), x->shape);
}

#define SUM_OP(op_name, kind)                                                                      \
  REDUCTION_OP(op_name),                                                                           \
      .variant = (kind), .infer = sum_infer, .describe = sum_describe, .inlines = INPUT(0),        \
      .rule_text =                                                                                 \
          "a split of a reduced dimension gives P; linear; in 16 bits, P is reduced in f32"

static const op SUM = {SUM_OP("sum", PLAIN_SUM), .backward = sum_backward};
static const op AVERAGE = {SUM_OP("mean", MEAN), .backward = sum_backward};
static const op SUM_OF_KIND = {SUM_OP("reduce", PRIVATE_SUM), .internal = true};

/* In 16 bits, the parts of a sum could overflow or lose the digits that the whole consists of. So
 * they are taken in f32, and rounded only after they have been added up. */
static gt_tensor sum_apply(const op *definition, gt_tensor x, const gt_dims *dims, bool keep) {
  reduction r = {.keep = keep};
  if (!dims_of(definition->name, x, dims, &r.dims))
    return FAILED;
  const op_call call = {.op = definition, .in = {x}, .attributes = &r};
  tensor *t = handle_peek(x);
  gt_dtype dtype = GT_DTYPE_DEFAULT;
  if ((is_split_along(x, r.dims) || layout_has(tensor_layout(t), GT_P)) &&
      !op_autocast(&call, &t, t->value.local.device, &dtype))
    return FAILED;
  if (!dtype_is_half(dtype))
    return op_apply(&call);
  r.dtype = GT_F32;
  gt_scope scope = gt_scope_begin();
  gt_tensor sum = op_apply(&call);
  return gt_scope_return(
      scope, gt_is_null(sum) ? sum : gt_cast(without_partial(definition->name, sum), dtype));
}

gt_tensor gt_sum(gt_tensor x, gt_dims dims, bool keep) {
  return sum_apply(&SUM, x, &dims, keep);
}

gt_tensor gt_mean(gt_tensor x, gt_dims dims, bool keep) {
  return sum_apply(&AVERAGE, x, &dims, keep);
}

gt_tensor sum_in_parts(gt_tensor x, gt_dims dims) {
  return reduction_apply(&SUM, x, &dims, false, 0);
}

gt_tensor mean_in_parts(gt_tensor x, gt_dims dims) {
  return reduction_apply(&AVERAGE, x, &dims, false, 0);
}

gt_tensor reduce_and_divide(reduce_function function, gt_tensor x, dim_set dims, gt_dtype dtype,
                            double divisor) {
  reduction r = {
      .dims = dims, .keep = true, .function = function, .dtype = dtype, .parameter = divisor};
  return op_apply(&(op_call){.op = &SUM_OF_KIND, .in = {x}, .attributes = &r});
}

gt_tensor reduce_by_sum(reduce_function function, gt_tensor x, dim_set dims, gt_dtype dtype) {
  return reduce_and_divide(function, x, dims, dtype, 0);
}

gt_tensor share_among(gt_tensor chosen, gt_tensor gradient, dim_set dims) {
  gt_tensor count = reduce_by_sum(REDUCE_SUM, chosen, dims, GT_I64);
  return gt_where(chosen, gt_div(gradient, count), gt_integer(0));
}
