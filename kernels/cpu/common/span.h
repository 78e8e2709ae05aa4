/* Evenly spaced elements of any dtype. A kernel reads a span as dense values of the dtype that it
 * computes in, and writes such values back, so its own loops know of no other dtype or stride. */
#ifndef KERNELS_CPU_COMMON_SPAN_H
#define KERNELS_CPU_COMMON_SPAN_H

#include "kernels/map.h"
#include "runtime/array.h"

#include <stdalign.h>

typedef struct span {
  void *data;
  gt_dtype dtype;
  int64_t stride, count;
} span;

/* Room for CHUNK values of any dtype. A few of these fit in the first-level cache. */
enum { CHUNK = 512 };
typedef struct chunk {
  alignas(64) char bytes[CHUNK * sizeof(double)];
} chunk;

/* `offset` is in elements from the array's first. */
static inline span span_at(const array *a, int64_t offset, int64_t stride, int64_t count) {
  char *data = count ? (char *)a->data + offset * (int64_t)gt_dtype_size(a->dtype) : NULL;
  return (span){data, a->dtype, stride, count};
}

/* Of a dense [rows, columns]. */
static inline span span_of_row(const array *a, int64_t row) {
  return span_at(a, row * a->shape.dims[1], 1, a->shape.dims[1]);
}

/* Of a dense [outer, length, inner], which has outer * inner lines along its length. */
static inline span span_of_line(const array *a, int64_t line) {
  int64_t length = a->shape.dims[1];
  int64_t inner = a->shape.dims[2];
  return span_at(a, line / inner * length * inner + line % inner, inner, length);
}

/* Elements [first, first + most), or as many of them as there are. */
static inline span span_part(span whole, int64_t first, int64_t most) {
  whole.data = (char *)whole.data + first * whole.stride * (int64_t)gt_dtype_size(whole.dtype);
  whole.count = min64(most, whole.count - first);
  return whole;
}

/* Converts as map_args describes. The two are the same memory, or do not overlap. */
void span_copy(const span *to, const span *from);

/* With a constant, for a span of f32, f64 or i64. */
void span_fill(span to, const map_operand *constant);

/* Where to compute values that are bound for `to`: in place if possible, or else in `buffer`. */
static inline void *span_target(span to, gt_dtype compute, void *buffer) {
  return to.dtype == compute && to.stride == 1 && to.count ? to.data : buffer;
}

/* The elements as dense `compute` values: in place if possible, or else copied to `buffer`. */
static inline const void *span_read(span from, gt_dtype compute, void *buffer) {
  void *values = span_target(from, compute, buffer);
  if (values != from.data)
    span_copy(&(span){buffer, compute, 1, from.count}, &from);
  return values;
}

static inline void span_write(span to, gt_dtype compute, const void *values) {
  if (values != to.data)
    span_copy(&to, &(span){(void *)values, compute, 1, to.count});
}

#endif
