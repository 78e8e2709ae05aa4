#include "ops/common.h"

#include "engine/autograd/tape.h"
#include "engine/origin.h"

#include <inttypes.h>

bool dim_of(const char *caller, gt_tensor t, int64_t *dim) {
  const tensor *found = handle_resolve(caller, t);
  return found && dim_resolve(caller, max64(found->value.shape.ndim, 1), dim);
}

bool dims_of(const char *caller, gt_tensor t, const gt_dims *dims, dim_set *set) {
  const tensor *found = handle_resolve(caller, t);
  if (!found)
    return false;
  if (dims->ndim < 0 || dims->ndim > GT_MAX_DIMS)
    return gt_fail("%s: a list has at most %d dimensions. Make it with GT_DIMS", caller,
                   GT_MAX_DIMS);
  dim_set all = (1U << found->value.shape.ndim) - 1;
  *set = dims->ndim ? 0 : all;
  for (int i = 0; i < dims->ndim; i++) {
    int64_t dim = dims->dims[i];
    if (!dim_of(caller, t, &dim))
      return false;
    if (dim_set_has(*set, dim))
      return gt_fail("%s: dimension %" PRId64 " is listed twice", caller, dim);
    *set |= 1U << dim;
  }
  *set &= all;
  return true;
}

bool is_split_along(gt_tensor t, dim_set dims) {
  const tensor *found = handle_peek(t);
  for (int d = 0; found && d < found->value.shape.ndim; d++)
    if (dim_set_has(dims, d) && layout_shards(tensor_layout(found), d) > 1)
      return true;
  return false;
}

gt_layout layout_along(gt_tensor t, int64_t dim) {
  gt_layout layout = gt_layout_of(t);
  for (int axis = 0; axis < GT_MAX_MESH_AXES && layout.sbp[axis]; axis++)
    layout.sbp[axis] = layout.sbp[axis] == GT_S(dim) ? GT_S(0) : GT_B;
  return layout;
}

gt_tensor with_origin_of(gt_tensor x, gt_tensor result, int64_t slice_dim, int64_t slice_start) {
  const tensor *source = handle_peek(x);
  if (source && source->fusion.origin)
    origin_pass_on(handle_peek(result), source, slice_dim, slice_start, tape_recording);
  return result;
}

gt_tensor as_dtype(gt_tensor t, gt_dtype dtype) {
  return gt_dtype_of(t) == dtype ? t : gt_cast(t, dtype);
}

gt_tensor sum_to_shape(gt_tensor t, const gt_shape *shape) {
  gt_shape broadcast = gt_shape_of(t);
  if (shape_equal(&broadcast, shape))
    return t;
  int64_t added = broadcast.ndim - shape->ndim;
  gt_dims dims = {0};
  for (int d = 0; d < broadcast.ndim; d++)
    if (d < added || broadcast.dims[d] != shape->dims[d - added])
      dims.dims[dims.ndim++] = d;
  return gt_reshape(sum_in_parts(t, dims), *shape);
}

bool require_floats(const op_call *call, const layout_rule *rule, unsigned inputs) {
  gt_dtype first = GT_DTYPE_DEFAULT;
  for (int i = 0; i < rule->input_count; i++) {
    gt_dtype dtype = rule->in[i].dtype;
    if (!dtype || !(inputs & INPUT(i)))
      continue;
    if (!dtype_is_float(dtype))
      return op_refuse(call, "Use gt_cast", "it takes floats");
    if (first && dtype != first)
      return op_refuse(call, "Use gt_cast or autocast", "the dtypes differ");
    first = dtype;
  }
  return true;
}

bool require_indices(const op_call *call, const layout_rule *rule, int input) {
  const char *name = op_operand_name(call->op, input);
  return dtype_is_index(rule->in[input].dtype) ||
         op_refuse(call, "Use gt_cast", "%.*s must be i32 or i64", (int)strcspn(name, ","), name);
}

shard_position output_position(const op_run *run) {
  shard_position position = {.whole = run->out_shape[0]};
  memcpy(position.offset, run->out_box[0].offset, sizeof position.offset);
  return position;
}

gt_tensor without_partial(const char *caller, gt_tensor x) {
  return convert_layout(caller, x, layout_replace(gt_layout_of(x), GT_P, GT_B));
}
