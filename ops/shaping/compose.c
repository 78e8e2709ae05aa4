#include "ops/shaping/compose.h"

/* Takes the first of the `open` dimensions that leaves no rank empty, which is often the batch. */
static gt_layout move_splits(gt_layout layout, const gt_shape *shape, dim_set open) {
  for (int axis = 0; axis < placement_axes(layout.placement); axis++) {
    const int ranks = axis_size(layout.placement, axis);
    if (ranks == 1 || !sbp_is_split(layout.sbp[axis]) ||
        dim_set_has(open, sbp_dim(layout.sbp[axis])))
      continue;
    layout.sbp[axis] = GT_B;
    for (int d = 0; d < shape->ndim && layout.sbp[axis] == GT_B; d++)
      if (dim_set_has(open, d) && shape->dims[d] >= layout_shards(&layout, d) * ranks)
        layout.sbp[axis] = GT_S(d);
  }
  return layout;
}

gt_tensor split_elsewhere(const char *caller, gt_tensor x, dim_set dims) {
  if (!is_split_along(x, dims))
    return x;
  const gt_shape shape = gt_shape_of(x);
  return convert_layout(caller, x, move_splits(gt_layout_of(x), &shape, ~dims));
}

void rule_split_elsewhere(layout_rule *rule) {
  const rule_operand *in = &rule->in[0];
  const rule_operand *out = &rule->out[0];
  dim_set open = 0;
  for (int d = 0; d < in->shape.ndim; d++)
    if (in->factors[d] &&
        (in->factors[d] != rule->united || rule->units % in->layout.placement->size == 0))
      open |= 1U << d;
  const gt_layout moved = move_splits(in->layout, &in->shape, open);
  rule->preferred = gt_layout_broadcast(moved.placement);
  for (int axis = 0; axis < placement_axes(moved.placement); axis++)
    for (int d = 0; sbp_is_split(moved.sbp[axis]) && d < out->shape.ndim; d++)
      if (out->factors[d] == in->factors[sbp_dim(moved.sbp[axis])])
        rule->preferred.sbp[axis] = GT_S(d);
}

gt_layout everywhere(gt_tensor t) {
  return gt_layout_broadcast(gt_layout_of(t).placement);
}

gt_tensor count_from(int64_t first, int64_t count, int64_t step, gt_tensor beside) {
  return gt_arange((double)first, (double)first + (double)count * (double)step, (double)step,
                   GT_I64, everywhere(beside));
}

gt_tensor vector_along(gt_tensor vector, int64_t dim, int64_t ndim) {
  gt_shape shape = {.ndim = ndim};
  for (int d = 0; d < ndim; d++)
    shape.dims[d] = d == dim ? gt_size(vector, 0) : 1;
  return gt_reshape(vector, shape);
}
