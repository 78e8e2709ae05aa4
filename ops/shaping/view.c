/* Views that keep every element: reshape, permute, expand and their special cases. The attribute
 * of each is a shape, or an order of dimensions, that has been checked. */
#include "ops/common.h"
#include "runtime/error.h"

#define VIEW(op_name, kind, rule, region)                                                          \
  {                                                                                                \
    .name = (op_name), .operands = "x", .inputs = 1, .attribute_bytes = sizeof(gt_shape),          \
    .planned_bytes = sizeof(gt_shape), .linear = "0", .rule_text = (rule), .infer = kind##_infer,  \
    .view = kind##_view, .write_back = kind##_write_back, .backward = kind##_backward,             \
    .narrow_gradient = true, .needs = (region)                                                     \
  }

static gt_tensor apply(const op *definition, gt_tensor x, const gt_shape *attribute) {
  return op_apply(&(op_call){.op = definition, .in = {x}, .attributes = attribute});
}

/* The shortest runs of dimensions that hold the same elements before and after a reshape. None
 * starts with a size of 1, and a tensor with no elements has none. */
typedef struct dim_group {
  int in, in_end, out, out_end;
} dim_group;

static int find_groups(const gt_shape *in, const gt_shape *out, dim_group *groups) {
  int count = 0;
  for (int i = 0, o = 0; shape_count(in) > 0 && i < in->ndim;) {
    if (in->dims[i] == 1 || out->dims[o] == 1) {
      *(in->dims[i] == 1 ? &i : &o) += 1;
      continue;
    }
    dim_group *g = &groups[count++];
    *g = (dim_group){.in = i++, .out = o++};
    while (shape_span(in, g->in, i) != shape_span(out, g->out, o))
      *(shape_span(in, g->in, i) < shape_span(out, g->out, o) ? &i : &o) += 1;
    g->in_end = i;
    g->out_end = o;
  }
  return count;
}

/* Only the first dimension of a group can take a split. A rank fetches whole rows of the input's
 * first dimension there, so it is best if that too is long enough, and next if it is d's group. */
static gt_sbp split_in_place_of(const rule_operand *in, const gt_shape *out, int d) {
  dim_group groups[GT_MAX_DIMS];
  const int count = find_groups(&in->shape, out, groups);
  const int64_t shards = layout_shards(&in->layout, d);
  gt_sbp best = 0;
  int best_merit = -1;
  for (const dim_group *g = groups; g < groups + count; g++) {
    const int merit = 2 * (in->shape.dims[g->in] >= shards) + (g->in <= d && d < g->in_end);
    if (out->dims[g->out] >= shards && merit > best_merit) {
      best = GT_S(g->out);
      best_merit = merit;
    }
  }
  return best;
}

/* Where a region starts among the elements of the dimensions [first, end). */
static int64_t flat_offset(const box *region, const gt_shape *whole, int first, int end) {
  int64_t offset = 0;
  for (int d = first; d < end; d++)
    offset = offset * whole->dims[d] + region->offset[d];
  return offset;
}

/* In each group the part is one run of elements, and the region is the smallest box around it. */
static box reshape_needs(const op_run *run, int input, const box *part) {
  const gt_shape *in = &run->in_shape[input];
  box needed = {.shape = *in};
  dim_group groups[GT_MAX_DIMS];
  const int count = find_groups(in, run->out_shape, groups);
  for (const dim_group *g = groups; g < groups + count; g++) {
    int64_t first = flat_offset(part, run->out_shape, g->out, g->out_end);
    int64_t last = first + shape_span(&part->shape, g->out, g->out_end) - 1;
    for (int d = g->in; d < g->in_end && (d == g->in || needed.shape.dims[d - 1] == 1); d++) {
      const int64_t row = shape_span(in, d + 1, g->in_end);
      needed.offset[d] = first / row;
      needed.shape.dims[d] = last / row - first / row + 1;
      first %= row;
      last %= row;
    }
  }
  return needed;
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
  for (int d = 0; d < in->shape.ndim; d++)
    rule->realigned[d] = split_in_place_of(in, &out->shape, d);
  return true;
}

static bool reshape_view(const op_run *run, array *out) {
  const box *part = run->out_box;
  if (array_count(run->in[0]) == shape_count(&part->shape))
    return array_reshape(run->in[0], &part->shape, out);
  /* The input was fetched in whole rows, so each group's run is cut out of it. */
  dim_group groups[GT_MAX_DIMS];
  gt_shape runs = {.ndim = find_groups(run->in_shape, run->out_shape, groups)};
  for (int r = 0; r < runs.ndim; r++)
    runs.dims[r] = shape_span(&run->in[0]->shape, groups[r].in, groups[r].in_end);
  array cut;
  if (!array_reshape(run->in[0], &runs, &cut))
    return false;
  for (int r = 0; r < runs.ndim; r++) {
    const dim_group *g = &groups[r];
    cut = array_slice(&cut, r,
                      flat_offset(part, run->out_shape, g->out, g->out_end) -
                          flat_offset(run->in_box, run->in_shape, g->in, g->in_end),
                      shape_span(&part->shape, g->out, g->out_end), 1);
  }
  return array_reshape(&cut, &part->shape, out);
}

/* Finds the base's region for one of the view, if the shapes differ only in dimensions of size 1.
 */
static bool region_in_base(const gt_shape *view, const gt_shape *base, const box *region,
                           box *found) {
  *found = (box){.shape = *base};
  for (int d = 0, v = 0; d < base->ndim; d++) {
    if (base->dims[d] == 1)
      continue;
    while (v < view->ndim && view->dims[v] == 1)
      v++;
    if (v == view->ndim || view->dims[v] != base->dims[d])
      return false;
    found->offset[d] = region->offset[v];
    found->shape.dims[d] = region->shape.dims[v++];
  }
  return true;
}

static bool reshape_write_back(const void *attributes, gt_tensor view, gt_tensor base,
                               const int64_t *start, gt_tensor source) {
  const gt_shape whole = gt_shape_of(base);
  box region = {.shape = gt_shape_of(source)};
  box found;
  memcpy(region.offset, start, (size_t)region.shape.ndim * sizeof *start);
  if (region_in_base(attributes, &whole, &region, &found))
    return gt_write(base, found.offset, gt_reshape(source, found.shape));
  gt_tensor all = shape_equal(&region.shape, attributes) ? source : gt_contiguous(view);
  return (all.id == source.id || gt_write(all, start, source)) &&
         gt_write(base, NULL, gt_reshape(all, whole));
}

static void reshape_backward(op_backward *pass) {
  pass->din[0] = gt_reshape(pass->dout[0], pass->input[0].shape);
}

static const op RESHAPE =
    VIEW("reshape", reshape,
         "keeps a split, or moves it to another dimension; each rank fetches what it lacks",
         reshape_needs);
static const op SQUEEZE =
    VIEW("squeeze", reshape, "keeps the splits of the other dimensions", reshape_needs);
static const op UNSQUEEZE = VIEW("unsqueeze", reshape, "keeps every split", reshape_needs);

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
  return with_origin_of(x, apply(&RESHAPE, x, &resolved), -1, 0);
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
  return with_origin_of(x, apply(&SQUEEZE, x, &shape), -1, 0);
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
  return with_origin_of(x, apply(&UNSQUEEZE, x, &shape), -1, 0);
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

static gt_tensor permute_back(gt_tensor x, const gt_dims *order) {
  gt_dims inverse = {.ndim = order->ndim};
  for (int d = 0; d < order->ndim; d++)
    inverse.dims[order->dims[d]] = d;
  return gt_permute(x, inverse);
}

static bool permute_write_back(const void *attributes, gt_tensor view, gt_tensor base,
                               const int64_t *start, gt_tensor source) {
  (void)view;
  const gt_dims *order = attributes;
  int64_t moved[GT_MAX_DIMS] = {0};
  for (int d = 0; d < order->ndim; d++)
    moved[order->dims[d]] = start[d];
  return gt_write(base, moved, permute_back(source, order));
}

static void permute_backward(op_backward *pass) {
  pass->din[0] = permute_back(pass->dout[0], pass->attributes);
}

static const op PERMUTE = VIEW("permute", permute, "each split follows its dimension", NULL);
static const op TRANSPOSE = VIEW("transpose", permute, "each split follows its dimension", NULL);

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

static bool expand_write_back(const void *attributes, gt_tensor view, gt_tensor base,
                              const int64_t *start, gt_tensor source) {
  (void)attributes;
  (void)view;
  const gt_shape written = gt_shape_of(source);
  box region = {.shape = gt_shape_of(base)};
  const int64_t added = written.ndim - region.shape.ndim;
  for (int64_t d = 0; d < written.ndim; d++) {
    if (d >= added && region.shape.dims[d - added] != 1) {
      region.offset[d - added] = start[d];
      region.shape.dims[d - added] = written.dims[d];
    } else if (written.dims[d] > 1) {
      return gt_fail("write: the view is expanded, so several of the elements to write are one "
                     "element of its base. Write into the base, or into a gt_contiguous copy");
    }
  }
  return gt_write(base, region.offset, gt_reshape(source, region.shape));
}

/* The sum is taken in the input's dtype, even if the gradient came in a narrower one. */
static void expand_backward(op_backward *pass) {
  pass->din[0] = sum_to_shape(as_dtype(pass->dout[0], pass->input[0].dtype), &pass->input[0].shape);
}

static const op EXPAND = VIEW("expand", expand, "keeps the splits of what is not broadcast", NULL);

gt_tensor gt_expand(gt_tensor x, gt_shape shape) {
  return apply(&EXPAND, x, &shape);
}
