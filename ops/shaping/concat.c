/* Joining tensors. */
#include "ops/shaping/compose.h"
#include "runtime/error.h"

#include <stdlib.h>

static bool concat_infer(const op_call *call, layout_rule *rule) {
  int64_t dim = *(const int64_t *)call->attributes;
  rule_operand *out = &rule->out[0];
  out->shape = rule->in[0].shape;
  out->shape.dims[dim] = 0;
  operand_number_factors(out);
  out->factors[dim] = 0;
  rule->realigned[dim] = GT_S(dim);
  for (int i = 0; i < MOST_INPUTS && rule->in[i].dtype; i++) {
    out->shape.dims[dim] += rule->in[i].shape.dims[dim];
    out->dtype = dtype_promote(out->dtype, rule->in[i].dtype);
    memcpy(rule->in[i].factors, out->factors, sizeof out->factors);
    rule->linear[0] |= INPUT(i);
  }
  return true;
}

/* Where an input starts in the whole output. */
static int64_t start_of(const op_run *run, int input) {
  int64_t start = 0;
  for (int i = 0; i < input; i++)
    start += run->in_shape[i].dims[*(const int64_t *)run->attributes];
  return start;
}

static box concat_needs(const op_run *run, int input, const box *part) {
  box moved = *part;
  moved.offset[*(const int64_t *)run->attributes] -= start_of(run, input);
  return box_intersect(&moved, &(box){.shape = run->in_shape[input]});
}

static void concat_describe(const op_run *run, recipe *r) {
  r->kind = RECIPE_JOIN;
  r->dim = *(const int64_t *)run->attributes;
  for (int i = 0; i < MOST_INPUTS && run->in[i]; i++) {
    if (array_count(run->in[i]) == 0)
      continue;
    recipe_operand *piece = describe_input(r, run, i, run->in[i]);
    piece->start = start_of(run, i) + run->in_box[i].offset[r->dim] - run->out_box->offset[r->dim];
    piece->step = 1;
  }
}

static void concat_backward(op_backward *pass) {
  int64_t dim = *(const int64_t *)pass->attributes;
  int64_t start = 0;
  for (int i = 0; i < MOST_INPUTS; i++) {
    int64_t end = start + pass->input[i].shape.dims[dim];
    if (pass->needs[i])
      pass->din[i] = gt_slice(pass->dout[0], dim, start, end, 1);
    start = end;
  }
}

#define JOIN(op_name, rule)                                                                        \
  {                                                                                                \
    .name = (op_name), .operands = "a part", .inputs = MOST_INPUTS,                                \
    .optional = INPUT(MOST_INPUTS) - 2, .attribute_bytes = sizeof(int64_t),                        \
    .planned_bytes = sizeof(int64_t), .compared_bytes = sizeof(int64_t),                           \
    .rule_text = rule "; linear in all the parts together", .needs = concat_needs,                 \
    .infer = concat_infer, .describe = concat_describe, .inlines = INPUT(MOST_INPUTS) - 1,         \
    .strided = true, .widens = true, .backward = concat_backward                                   \
  }

static const op CONCAT = JOIN("concat", REALIGNS);
static const op STACK = JOIN("stack", "keeps every split");

/* More parts than an op has inputs are joined in groups. */
static gt_tensor join(const op *definition, const gt_tensor *parts, int count, int64_t dim) {
  op_call call = {.op = definition, .attributes = &dim};
  int each = (int)ceil_div(count, MOST_INPUTS);
  for (int first = 0, i = 0; first < count; first += each, i++) {
    int taken = (int)min64(each, count - first);
    call.in[i] = taken == 1 ? parts[first] : join(definition, parts + first, taken, dim);
  }
  return op_apply(&call);
}

/* The shapes must agree everywhere but at `free_dim`. Sets *dtype to what the parts promote to. */
static bool parts_fit(const char *caller, const gt_tensor *parts, int count, int64_t free_dim,
                      gt_dtype *dtype) {
  gt_shape first = gt_shape_of(parts[0]);
  for (int i = 0; i < count; i++) {
    const tensor *part = handle_resolve(caller, parts[i]);
    if (!part)
      return false;
    gt_shape shape = part->value.shape;
    if (free_dim >= 0)
      shape.dims[free_dim] = first.dims[free_dim];
    if (!shape_equal(&shape, &first))
      return gt_fail("%s: the shapes differ%s: part 0 is %s, and part %d is %s", caller,
                     free_dim >= 0 ? " off the joined dimension" : "", shape_text(&first).text, i,
                     shape_text(&part->value.shape).text);
    *dtype = dtype_promote(*dtype, part->value.local.dtype);
  }
  return true;
}

static gt_tensor check_and_join(const op *definition, const gt_tensor *tensors, int count,
                                int64_t dim) {
  const char *caller = definition->name;
  bool stacks = definition == &STACK;
  gt_dtype dtype = GT_DTYPE_DEFAULT;
  if (count < 1 || !tensors) {
    gt_fail("%s: it needs one tensor at least", caller);
    return FAILED;
  }
  if (!handle_resolve(caller, tensors[0]) ||
      !dim_resolve(caller, gt_shape_of(tensors[0]).ndim + stacks, &dim) ||
      !parts_fit(caller, tensors, count, stacks ? -1 : dim, &dtype))
    return FAILED;
  gt_scope scope = gt_scope_begin();
  gt_tensor *parts = checked_calloc((size_t)count, sizeof *parts);
  for (int i = 0; i < count; i++) {
    parts[i] = count > MOST_INPUTS ? as_dtype(tensors[i], dtype) : tensors[i];
    parts[i] = stacks ? gt_unsqueeze(parts[i], dim) : parts[i];
  }
  gt_tensor joined = join(definition, parts, count, dim);
  free(parts);
  return gt_scope_return(scope, joined);
}

gt_tensor gt_concat(const gt_tensor *tensors, int count, int64_t dim) {
  return check_and_join(&CONCAT, tensors, count, dim);
}

gt_tensor gt_stack(const gt_tensor *tensors, int count, int64_t dim) {
  return check_and_join(&STACK, tensors, count, dim);
}
