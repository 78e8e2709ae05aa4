#include "ops/elementwise/formula.h"

typedef struct formula_arguments {
  const gt_tensor *operands; /* of which only the constants are used */
  const double *numbers;
} formula_arguments;

bool formula_compose(const op_call *call, const gt_dtype *dtypes, gt_tensor *outputs) {
  const formula *definition = (const formula *)call->op;
  const formula_arguments *given = call->attributes;
  gt_tensor x[FORMULA_MOST_OPERANDS] = {0};
  gt_shape shape = {0};
  for (int i = 0; i < call->op->inputs; i++) {
    x[i] = dtypes[i] ? without_partial(call->op->name, call->in[i]) : given->operands[i];
    gt_shape own = dtypes[i] ? gt_shape_of(call->in[i]) : shape;
    if (!shape_broadcast(&shape, &own))
      return op_refuse(call, NULL, "the sizes do not broadcast");
  }
  gt_dtype common = map_common_dtype(x, call->op->inputs);
  if (definition->rule == AS_FLOATS && !dtype_is_float(common))
    common = GT_F32;
  for (int i = 0; i < call->op->inputs && definition->rule != AS_GIVEN; i++)
    if (dtypes[i])
      x[i] = as_dtype(x[i], dtype_is_half(common) ? GT_F32 : common);
  gt_tensor result = definition->function(x, given->numbers);
  bool keeps_dtype = definition->rule == AS_GIVEN || gt_dtype_of(result) == GT_BOOL;
  outputs[0] = keeps_dtype ? result : as_dtype(result, common);
  return true;
}

gt_tensor formula_apply(const formula *definition, const gt_tensor *operands, const double *numbers,
                        unsigned may_be_none) {
  op_call call = {.op = &definition->op, .attributes = &(formula_arguments){operands, numbers}};
  for (int i = 0; i < definition->op.inputs; i++) {
    if (handle_is_constant(operands[i]) || (handle_is_none(operands[i]) && may_be_none & INPUT(i)))
      continue;
    if (!handle_resolve(definition->op.name, operands[i]))
      return FAILED;
    call.in[i] = operands[i];
  }
  return op_apply(&call);
}

gt_tensor constant_beside(gt_tensor x, double value) {
  int64_t whole = 0;
  element_store(&whole, GT_I64, 0, value);
  return dtype_is_float(gt_dtype_of(x)) ? gt_scalar(value) : gt_integer(whole);
}
