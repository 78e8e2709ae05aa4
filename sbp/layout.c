#include "sbp/layout.h"

#include "comm/world.h"
#include "runtime/error.h"

bool layout_check(const char *caller, gt_layout *layout, int64_t ndim, gt_dtype dtype) {
  const int farthest_dim = 512;
  if (!world_check(caller))
    return false;
  if (!layout->placement)
    return gt_fail("%s: the layout has no placement. Make it with GT_ON or GT_LOCAL", caller);
  int axes = placement_axes(layout->placement);
  for (int axis = 0; axis < GT_MAX_MESH_AXES; axis++) {
    gt_sbp sbp = layout->sbp[axis];
    if ((axis < axes) != (sbp != 0))
      return gt_fail("%s: the placement %s needs %d SBP%s, one for each mesh axis", caller,
                     placement_text(layout->placement).text, axes, axes == 1 ? "" : "s");
    if (axis >= axes || sbp == GT_B)
      continue;
    if (layout->placement->local)
      return gt_fail("%s: a local tensor cannot be split or partial. Use GT_LOCAL", caller);
    if (sbp == GT_P && dtype == GT_BOOL)
      return gt_fail("%s: a bool tensor cannot be P. Cast it to a number first", caller);
    if (sbp == GT_P)
      continue;
    if (sbp < GT_S(-farthest_dim) || sbp > GT_S(farthest_dim))
      return gt_fail("%s: %d is not an SBP. Use GT_B, GT_P or GT_S(dim)", caller, sbp);
    int dim = sbp_dim(sbp);
    if (dim < -ndim || dim >= ndim)
      return gt_fail("%s: S(%d) is out of range for a tensor of %d dimensions", caller, dim,
                     (int)ndim);
    layout->sbp[axis] = GT_S(dim < 0 ? dim + ndim : dim);
  }
  return true;
}

bool layout_has(const gt_layout *layout, gt_sbp sbp) {
  for (int axis = 0; axis < placement_axes(layout->placement); axis++)
    if (layout->sbp[axis] == sbp && axis_size(layout->placement, axis) > 1)
      return true;
  return false;
}

gt_layout layout_replace(gt_layout layout, gt_sbp old, gt_sbp replacement) {
  for (int axis = 0; axis < GT_MAX_MESH_AXES; axis++)
    if (layout.sbp[axis] == old)
      layout.sbp[axis] = replacement;
  return layout;
}

int64_t layout_shards(const gt_layout *layout, int64_t dim) {
  int64_t shards = 1;
  for (int axis = 0; axis < GT_MAX_MESH_AXES; axis++)
    if (layout->sbp[axis] == GT_S(dim))
      shards *= axis_size(layout->placement, axis);
  return shards;
}

void cut_evenly(int64_t *offset, int64_t *length, int pieces, int index) {
  int64_t least = *length / pieces;
  int64_t longer = *length % pieces;
  *offset += index * least + min64(index, longer);
  *length = least + (index < longer);
}

box shard_box(const gt_shape *shape, const gt_layout *layout, int member) {
  if (member < 0)
    return (box){.shape.ndim = max64(shape->ndim, 1)};
  box shard = {.shape = *shape};
  for (int axis = 0; axis < GT_MAX_MESH_AXES; axis++) {
    if (!sbp_is_split(layout->sbp[axis]))
      continue;
    int dim = sbp_dim(layout->sbp[axis]);
    cut_evenly(&shard.offset[dim], &shard.shape.dims[dim], axis_size(layout->placement, axis),
               member_coordinate(layout->placement, member, axis));
  }
  return shard;
}

bool member_is_first(const gt_layout *layout, int member, gt_sbp sbp) {
  for (int axis = 0; axis < GT_MAX_MESH_AXES; axis++)
    if (layout->sbp[axis] == sbp && member_coordinate(layout->placement, member, axis) != 0)
      return false;
  return true;
}

label sbp_text(const gt_layout *layout) {
  label result = {""};
  int axes = placement_axes(layout->placement);
  for (int axis = 0; axis < axes; axis++) {
    gt_sbp sbp = layout->sbp[axis];
    if (axes > 1)
      label_append(&result, "%s", axis ? ", " : "[");
    if (sbp_is_split(sbp))
      label_append(&result, "S(%d)", sbp_dim(sbp));
    else
      label_append(&result, "%s", sbp == GT_B ? "B" : "P");
  }
  if (axes > 1)
    label_append(&result, "]");
  return result;
}

label layout_text(const gt_layout *layout) {
  label result = {""};
  if (!layout->placement->local)
    label_append(&result, "%s ", sbp_text(layout).text);
  label_append(&result, "on %s", placement_text(layout->placement).text);
  return result;
}
