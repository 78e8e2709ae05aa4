/* Views that keep every element: reshape, permute, expand and their special cases. The attribute
 * of each is a shape, or an order of dimensions, that has been checked. */
#include "ops/common.h"

#define VIEW(op_name, kind, rule)                                                                  \
  {                                                                                                \
    .name = (op_name), .operands = "x", .inputs = 1, .attribute_bytes = sizeof(gt_shape),          \
    .planned_bytes = sizeof(gt_shape), .linear = "0", .rule_text = (rule), .infer = kind##_infer,  \
    .view = kind##_view, .backward = kind##_backward, .narrow_gradient = true                      \
  }

static gt_tensor apply(const op *definition, gt_tensor x, const gt_shape *attribute) {
  return op_apply(&(op_call){.op = definition, .in = {x}, .attributes = attribute});
}

/* Wherever the dimensions so far hold the same elements in both shapes, the next one on each side
 * shares a factor. The solver then splits it only where the shards' boundaries agree. */
static bool reshape_infer(const op_call *call, layout_rule *rule) {
  rule_operand *in = &rule->in[0];
  rule_operand *out = &rule->out[0];
  out->shape = *(const gt_shape *)call->attributes;
  int64_t in_span = 1;
  int64_t out_span = 1;
  for (int i = 0, o = 0; shape_count(&in->shape) && i < in->shape.ndim && o < out->shape.ndim;) {
    int64_t in_size = in->shape.dims[i];
    int64_t out_size = out->shape.dims[o];
    bool paired = in_span == out_span && (in_size == 1) == (out_size == 1);
    bool in_advances = paired || in_span < out_span || (in_span == out_span && in_size == 1);
    if (paired)
      in->factors[i] = out->factors[o] = (factor)(i + 1);
    if (in_advances)
      in_span *= in->shape.dims[i++];
    if (paired || !in_advances)
      out_span *= out->shape.dims[o++];
  }
  return true;
}

static bool reshape_view(const op_run *run, array *out) {
  return array_reshape(run->in[0], &run->out_box[0].shape, out);
}

static void reshape_backward(op_backward *pass) {
  pass->din[0] = gt_reshape(pass->dout[0], pass->input[0].shape);
}

static const op RESHAPE =
    VIEW("reshape", reshape, "keeps a split where every rank's boundaries agree in both shapes");
static const op SQUEEZE = VIEW("squeeze", reshape, "keeps the splits of the other dimensions");
static const op UNSQUEEZE = VIEW("unsqueeze", reshape, "keeps every split");

gt_tensor gt_reshape(gt_tensor x, gt_shape shape) {
  const tensor *t = handle_resolve("reshape", x);
  if (!t)
    return FAILED;
  gt_shape resolved = shape;
  int64_t count = shape_count(&t->value.shape);
  int open = 0;
  while (open < min64(shape.ndim, GT_MAX_DIMS) && shape.dims[open] != -1)
    open++;
  if (open < min64(shape.ndim, GT_MAX_DIMS))
    resolved.dims[open] = 1;
  if (!shape_check("reshape", &resolved))
    return FAILED;
  int64_t known = shape_count(&resolved);
  if (open < shape.ndim ? known == 0 || count % known : count != known) {
    op_refuse(&(op_call){.op = &RESHAPE, .in = {x}}, NULL, "the elements do not make %s",
              shape_text(&shape).text);
    return FAILED;
  }
  if (open < shape.ndim)
    resolved.dims[open] = count / known;
  return apply(&RESHAPE, x, &resolved);
}

gt_tensor gt_squeeze(gt_tensor x, gt_dims dims) {
  dim_set set = 0;
  if (!dims_of("squeeze", x, &dims, &set))
    return FAILED;
  gt_shape old = gt_shape_of(x);
  gt_shape shape = {0};
  for (int d = 0; d < old.ndim; d++)
    if (old.dims[d] != 1 || !dim_set_has(set, d))
      shape.dims[shape.ndim++] = old.dims[d];
  return apply(&SQUEEZE, x, &shape);
}

gt_tensor gt_unsqueeze(gt_tensor x, int64_t dim) {
  if (!handle_resolve("unsqueeze", x))
    return FAILED;
  gt_shape old = gt_shape_of(x);
  gt_shape shape = {.ndim = old.ndim + 1};
  if (!shape_check("unsqueeze", &shape) || !dim_resolve("unsqueeze", shape.ndim, &dim))
    return FAILED;
  for (int d = 0; d < shape.ndim; d++)
    shape.dims[d] = d == dim ? 1 : old.dims[d - (d > dim)];
  return apply(&UNSQUEEZE, x, &shape);
}

static bool permute_infer(const op_call *call, layout_rule *rule) {
  const gt_dims *order = call->attributes;
  operand_number_factors(&rule->in[0]);
  rule->out[0].shape.ndim = order->ndim;
  for (int d = 0; d < order->ndim; d++) {
    rule->out[0].shape.dims[d] = rule->in[0].shape.dims[order->dims[d]];
    rule->out[0].factors[d] = rule->in[0].factors[order->dims[d]];
  }
  return true;
}

static bool permute_view(const op_run *run, array *out) {
  const gt_dims *order = run->attributes;
  out->data = run->in[0]->data;
  for (int d = 0; d < order->ndim; d++)
    out->stride[d] = run->in[0]->stride[order->dims[d]];
  return true;
}

static void permute_backward(op_backward *pass) {
  const gt_dims *order = pass->attributes;
  gt_dims inverse = {.ndim = order->ndim};
  for (int d = 0; d < order->ndim; d++)
    inverse.dims[order->dims[d]] = d;
  pass->din[0] = gt_permute(pass->dout[0], inverse);
}

static const op PERMUTE = VIEW("permute", permute, "each split follows its dimension");
static const op TRANSPOSE = VIEW("transpose", permute, "each split follows its dimension");

gt_tensor gt_permute(gt_tensor x, gt_dims order) {
  dim_set set = 0;
  if (!dims_of("permute", x, &order, &set))
    return FAILED;
  if (order.ndim != gt_shape_of(x).ndim) {
    op_refuse(&(op_call){.op = &PERMUTE, .in = {x}}, NULL, "%s does not list every dimension",
              shape_text(&order).text);
    return FAILED;
  }
  for (int d = 0; d < order.ndim; d++)
    order.dims[d] += order.dims[d] < 0 ? order.ndim : 0;
  return apply(&PERMUTE, x, &order);
}

gt_tensor gt_transpose(gt_tensor x, int64_t first, int64_t second) {
  if (!dim_of("transpose", x, &first) || !dim_of("transpose", x, &second))
    return FAILED;
  gt_dims order = {.ndim = gt_shape_of(x).ndim};
  for (int d = 0; d < order.ndim; d++)
    order.dims[d] = d == first ? second : d == second ? first : d;
  return apply(&TRANSPOSE, x, &order);
}

static bool expand_infer(const op_call *call, layout_rule *rule) {
  const gt_shape *asked = call->attributes;
  rule_operand *in = &rule->in[0];
  rule_operand *out = &rule->out[0];
  int64_t added = asked->ndim - in->shape.ndim;
  if (added < 0 || asked->ndim > GT_MAX_DIMS)
    return op_refuse(call, NULL, "the new shape must have from as many dimensions to %d",
                     GT_MAX_DIMS);
  out->shape = *asked;
  for (int d = 0; d < in->shape.ndim; d++) {
    int64_t *size = &out->shape.dims[added + d];
    *size = *size == -1 ? in->shape.dims[d] : *size;
    if (*size == in->shape.dims[d])
      in->factors[d] = out->factors[added + d] = (factor)(d + 1);
    else if (in->shape.dims[d] != 1)
      return op_refuse(call, NULL, "it does not broadcast to %s", shape_text(asked).text);
  }
  return true;
}

static bool expand_view(const op_run *run, array *out) {
  *out = array_expand(run->in[0], &run->out_box[0].shape);
  return true;
}

/* The sum is taken in the input's dtype, even if the gradient came in a narrower one. */
static void expand_backward(op_backward *pass) {
  pass->din[0] = sum_to_shape(as_dtype(pass->dout[0], pass->input[0].dtype), &pass->input[0].shape);
}

static const op EXPAND = VIEW("expand", expand, "keeps the splits of what is not broadcast");

gt_tensor gt_expand(gt_tensor x, gt_shape shape) {
  return apply(&EXPAND, x, &shape);
}
