/* What the ops with sliding windows share. */
#ifndef OPS_SHAPING_WINDOWS_H
#define OPS_SHAPING_WINDOWS_H

#include "ops/shaping/compose.h"

enum { MOST_WINDOW_AXES = 3, LARGEST_WINDOW_OPTION = 1 << 28 };

/* The windows along one dimension. */
typedef struct sliding {
  int64_t size, stride, padding, dilation;
} sliding;

static inline int64_t sliding_span(const sliding *s) {
  return (s->size - 1) * s->dilation + 1;
}

/* Sets values[0 .. axes) from a list of as many, of one for all, or of none for `fallback`. */
bool window_list_read(const char *caller, const char *what, const gt_shape *list, int64_t axes,
                      int64_t least, int64_t fallback, int64_t *values);
/* Reads the options for each axis of `window`. A pool's stride is by default its window's size. */
bool sliding_read(const char *caller, const gt_shape *window, const gt_shape *stride,
                  const gt_shape *padding, const gt_shape *dilation, bool pools, sliding *axes);

/* The windows of `x` along `dim`, padded with zeros, in that dimension's place. Their elements are
 * a new last dimension. */
gt_tensor windows_of(gt_tensor x, int64_t dim, const sliding *s);
/* The reverse, which adds up what overlaps: dimensions `dim` and `dim` + 1, the windows and their
 * elements, become one of this length. */
gt_tensor windows_sum(gt_tensor windows, int64_t dim, const sliding *s, int64_t length);

#endif
