#include "runtime/shape.h"

#include "runtime/error.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Leaves room for the widest element, so that no byte count overflows. */
#define MOST_ELEMENTS (INT64_MAX / 16)

bool shape_equal(const gt_shape *a, const gt_shape *b) {
  return a->ndim == b->ndim && !memcmp(a->dims, b->dims, (size_t)a->ndim * sizeof *a->dims);
}

bool shape_check(const char *caller, const gt_shape *shape) {
  if (shape->ndim < 0 || shape->ndim > GT_MAX_DIMS)
    return gt_fail("%s: a tensor has 0 to %d dimensions, not %" PRId64, caller, GT_MAX_DIMS,
                   shape->ndim);
  int64_t count = 1;
  for (int d = 0; d < shape->ndim; d++) {
    if (shape->dims[d] < 0)
      return gt_fail("%s: shape %s has a negative size", caller, shape_text(shape).text);
    if (__builtin_mul_overflow(count, max64(shape->dims[d], 1), &count) || count > MOST_ELEMENTS)
      return gt_fail("%s: the size of shape %s overflows: the limit is 2^59 elements", caller,
                     shape_text(shape).text);
  }
  return true;
}

bool shape_broadcast(gt_shape *shape, const gt_shape *other) {
  gt_shape result = {.ndim = max64(shape->ndim, other->ndim)};
  for (int64_t back = 1; back <= result.ndim; back++) {
    int64_t a = back <= shape->ndim ? shape->dims[shape->ndim - back] : 1;
    int64_t b = back <= other->ndim ? other->dims[other->ndim - back] : 1;
    if (a != b && a != 1 && b != 1)
      return false;
    result.dims[result.ndim - back] = a == 1 ? b : a;
  }
  *shape = result;
  return true;
}

bool dim_resolve(const char *caller, int64_t ndim, int64_t *dim) {
  if (*dim < -ndim || *dim >= ndim)
    return gt_fail("%s: dimension %" PRId64 " is out of range for %" PRId64 " dimensions", caller,
                   *dim, ndim);
  if (*dim < 0)
    *dim += ndim;
  return true;
}

label shape_text(const gt_shape *shape) {
  label result = {"["};
  for (int d = 0; d < shape->ndim; d++)
    label_append(&result, "%s%" PRId64, d ? ", " : "", shape->dims[d]);
  label_append(&result, "]");
  return result;
}

box box_intersect(const box *a, const box *b) {
  box result = {.shape.ndim = a->shape.ndim};
  for (int d = 0; d < a->shape.ndim; d++) {
    int64_t end = min64(a->offset[d] + a->shape.dims[d], b->offset[d] + b->shape.dims[d]);
    result.offset[d] = max64(a->offset[d], b->offset[d]);
    result.shape.dims[d] = max64(end - result.offset[d], 0);
  }
  return result;
}

void label_append(label *to, const char *format, ...) {
  size_t used = strlen(to->text);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(to->text + used, sizeof to->text - used, format, arguments);
  va_end(arguments);
}
