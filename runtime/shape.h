/* Shapes, and boxes within them. */
#ifndef RUNTIME_SHAPE_H
#define RUNTIME_SHAPE_H

#include "gestalt/types.h"

GT_BEGIN_DECLS

/* A rectangular part of a tensor, in the tensor's coordinates. */
typedef struct box {
  int64_t offset[GT_MAX_DIMS];
  gt_shape shape;
} box;

/* Short text returned by value, for use within one expression: shape_text(&s).text. */
typedef struct label {
  char text[256];
} label;

static inline int64_t min64(int64_t a, int64_t b) {
  return a < b ? a : b;
}

static inline int64_t max64(int64_t a, int64_t b) {
  return a > b ? a : b;
}

static inline int64_t ceil_div(int64_t a, int64_t b) {
  return (a + b - 1) / b;
}

/* The product of dimensions [first, last). */
static inline int64_t shape_span(const gt_shape *shape, int64_t first, int64_t last) {
  int64_t count = 1;
  for (int64_t d = first; d < last; d++)
    count *= shape->dims[d];
  return count;
}

static inline int64_t shape_count(const gt_shape *shape) {
  return shape_span(shape, 0, shape->ndim);
}

bool shape_equal(const gt_shape *a, const gt_shape *b);
/* Refuses a negative size, too many dimensions and a byte count that could overflow. */
bool shape_check(const char *caller, const gt_shape *shape);
/* NumPy's broadcasting of `other` into `shape`. Gives false, with no error, if they clash. */
bool shape_broadcast(gt_shape *shape, const gt_shape *other);
/* Turns a possibly negative dimension into 0 to ndim - 1. Raises an error if it is outside. */
bool dim_resolve(const char *caller, int64_t ndim, int64_t *dim);
label shape_text(const gt_shape *shape);

box box_intersect(const box *a, const box *b);

/* printf onto the end of a label, cutting off what does not fit. */
void label_append(label *to, const char *format, ...) GT_PRINTF(2, 3);

GT_END_DECLS
#endif
