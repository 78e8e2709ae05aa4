#include "runtime/array.h"

array array_dense(void *data, gt_dtype dtype, gt_device device, const gt_shape *shape) {
  array result = {.data = data, .dtype = dtype, .device = device, .shape = *shape};
  int64_t stride = 1;
  for (int64_t d = shape->ndim - 1; d >= 0; d--) {
    result.stride[d] = stride;
    stride *= max64(shape->dims[d], 1);
  }
  return result;
}

bool array_is_dense(const array *a) {
  int64_t stride = 1;
  for (int64_t d = a->shape.ndim - 1; d >= 0; d--) {
    if (a->shape.dims[d] != 1 && a->stride[d] != stride)
      return array_count(a) == 0;
    stride *= a->shape.dims[d];
  }
  return true;
}

array array_slice(const array *a, int64_t dim, int64_t start, int64_t length, int64_t step) {
  array view = *a;
  view.shape.dims[dim] = length;
  if (length > 1)
    view.stride[dim] *= step;
  if (view.data && array_count(&view) > 0)
    view.data = (char *)a->data + start * a->stride[dim] * (int64_t)gt_dtype_size(a->dtype);
  return view;
}

array array_transpose(const array *a, int64_t first, int64_t second) {
  array view = *a;
  view.shape.dims[first] = a->shape.dims[second];
  view.shape.dims[second] = a->shape.dims[first];
  view.stride[first] = a->stride[second];
  view.stride[second] = a->stride[first];
  return view;
}

array array_expand(const array *a, const gt_shape *shape) {
  array view = {.data = a->data, .dtype = a->dtype, .device = a->device, .shape = *shape};
  int64_t added = shape->ndim - a->shape.ndim;
  for (int64_t d = 0; d < a->shape.ndim; d++)
    if (a->shape.dims[d] == shape->dims[added + d])
      view.stride[added + d] = a->stride[d];
  return view;
}

array array_part(const array *a, const box *held, const box *part) {
  array view = *a;
  for (int d = 0; d < a->shape.ndim; d++)
    view = array_slice(&view, d, part->offset[d] - held->offset[d], part->shape.dims[d], 1);
  return view;
}

bool array_reshape(const array *a, const gt_shape *shape, array *view) {
  array runs = *a;
  *view = array_dense(a->data, a->dtype, a->device, shape);
  if (array_is_dense(&runs))
    return true;
  arrays_coalesce(&runs, 1);
  /* From the innermost outwards, each new dimension must lie within one evenly stepped run. */
  int64_t run = runs.shape.ndim - 1;
  int64_t used = 1;
  for (int64_t d = shape->ndim - 1; d >= 0; d--) {
    if (used == runs.shape.dims[run] && run > 0) {
      run--;
      used = 1;
    }
    view->stride[d] = runs.stride[run] * used;
    used *= shape->dims[d];
    if (runs.shape.dims[run] % used)
      return false;
  }
  return true;
}

array array_matrix(const array *a, int64_t first) {
  gt_shape shape =
      GT_SHAPE(shape_span(&a->shape, 0, first), shape_span(&a->shape, first, a->shape.ndim));
  return array_dense(a->data, a->dtype, a->device, &shape);
}

void arrays_coalesce(array *arrays, int count) {
  gt_shape merged = {0};
  const gt_shape shape = arrays[0].shape;
  for (int d = 0; d < shape.ndim; d++) {
    if (shape.dims[d] == 1)
      continue;
    bool joins = merged.ndim > 0;
    for (int i = 0; joins && i < count; i++)
      joins = arrays[i].stride[merged.ndim - 1] == arrays[i].stride[d] * shape.dims[d];
    if (joins)
      merged.dims[merged.ndim - 1] *= shape.dims[d];
    else
      merged.dims[merged.ndim++] = shape.dims[d];
    for (int i = 0; i < count; i++)
      arrays[i].stride[merged.ndim - 1] = arrays[i].stride[d];
  }
  for (int i = 0; i < count; i++) {
    arrays[i].shape = merged.ndim ? merged : GT_SHAPE(1);
    if (!merged.ndim)
      arrays[i].stride[0] = 1;
  }
}
