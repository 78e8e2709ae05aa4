#include "runtime/order.h"

array array_in_order(void *data, gt_dtype dtype, gt_device device, const gt_shape *shape,
                     element_order order) {
  array result = array_dense(data, dtype, device, shape);
  if (order == ROW_MAJOR || shape->ndim < 3)
    return result;
  for (int64_t d = 2; d < shape->ndim; d++)
    result.stride[d] *= max64(shape->dims[1], 1);
  result.stride[1] = 1;
  return result;
}

bool array_is_in_order(const array *a, element_order order) {
  if (order == ROW_MAJOR)
    return array_is_dense(a);
  array packed = array_in_order(NULL, a->dtype, a->device, &a->shape, order);
  for (int64_t d = 0; d < a->shape.ndim; d++)
    if (a->shape.dims[d] != 1 && a->stride[d] != packed.stride[d])
      return array_count(a) == 0;
  return true;
}

array array_pixels(const array *a) {
  int64_t pixels = a->shape.dims[0] * shape_span(&a->shape, 2, a->shape.ndim);
  return array_dense(a->data, a->dtype, a->device, &GT_SHAPE(pixels, a->shape.dims[1]));
}
