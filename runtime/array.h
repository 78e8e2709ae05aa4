/* The strided local tensor: a description of memory that something else owns. */
#ifndef RUNTIME_ARRAY_H
#define RUNTIME_ARRAY_H

#include "runtime/dtype.h"
#include "runtime/shape.h"

GT_BEGIN_DECLS

typedef struct array {
  void *data; /* the first element; may be NULL if there is none */
  gt_dtype dtype;
  gt_device device;
  gt_shape shape;
  int64_t stride[GT_MAX_DIMS]; /* in elements, never negative; 0 repeats an element */
} array;

/* Row-major, with no gaps. */
array array_dense(void *data, gt_dtype dtype, gt_device device, const gt_shape *shape);
bool array_is_dense(const array *a);

static inline int64_t array_count(const array *a) {
  return shape_count(&a->shape);
}

static inline size_t array_bytes(const array *a) {
  return (size_t)array_count(a) * gt_dtype_size(a->dtype);
}

/* Views. None checks its arguments. */
array array_slice(const array *a, int64_t dim, int64_t start, int64_t length, int64_t step);
array array_transpose(const array *a, int64_t first, int64_t second);
/* Broadcasts as NumPy does, with strides of 0. */
array array_expand(const array *a, const gt_shape *shape);
/* The elements of `part`, where `a` holds those of `held`. */
array array_part(const array *a, const box *held, const box *part);
/* Gives false where the strides allow no view of that shape. Dense arrays always have one. */
bool array_reshape(const array *a, const gt_shape *shape, array *view);
/* Sees a dense array as [rows, columns], the columns being dimensions `first` and later. */
array array_matrix(const array *a, int64_t first);

/* Drops dimensions of size 1 from arrays of one shape, and merges neighbours that every one of
 * them steps through evenly. At least one dimension is left. */
void arrays_coalesce(array *arrays, int count);

GT_END_DECLS
#endif
