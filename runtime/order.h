/* The two orders that a tensor's own memory may have. Shapes never show which it is. */
#ifndef RUNTIME_ORDER_H
#define RUNTIME_ORDER_H

#include "runtime/array.h"

GT_BEGIN_DECLS

typedef enum element_order {
  ROW_MAJOR,
  CHANNELS_LAST, /* dimension 1 is innermost: [N, C, H, W] lies as [N, H, W, C] */
} element_order;

/* With no gaps. */
array array_in_order(void *data, gt_dtype dtype, gt_device device, const gt_shape *shape,
                     element_order order);
/* An array with one channel, one pixel or under three dimensions is in both orders or neither. */
bool array_is_in_order(const array *a, element_order order);

/* CHANNELS_LAST if it lies so and is not also row-major. */
static inline element_order array_order(const array *a) {
  bool may_be = a->shape.ndim > 2 && a->stride[1] == 1;
  return may_be && array_is_in_order(a, CHANNELS_LAST) && !array_is_dense(a) ? CHANNELS_LAST
                                                                             : ROW_MAJOR;
}

/* Whether it has no gaps and no repeats, in either order. */
static inline bool array_is_packed(const array *a) {
  return array_is_dense(a) || array_is_in_order(a, CHANNELS_LAST);
}

/* Sees a channels-last array as dense [pixels, channels]. */
array array_pixels(const array *a);

GT_END_DECLS
#endif
