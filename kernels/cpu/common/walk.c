#include "kernels/cpu/common/walk.h"

static void advance(walk *w, int64_t dim, int64_t steps) {
  w->position[dim] += steps;
  for (int i = 0; i < w->array_count; i++)
    w->offset[i] += steps * w->arrays[i].stride[dim];
}

walk walk_over(const array *arrays, int array_count, int64_t begin, int64_t end) {
  walk w = {.arrays = arrays, .array_count = array_count, .first = begin, .end = end};
  for (int64_t d = arrays->shape.ndim - 1; begin > 0 && d >= 0; d--) {
    advance(&w, d, begin % arrays->shape.dims[d]);
    begin /= arrays->shape.dims[d];
  }
  return w;
}

bool walk_next(walk *w, int64_t longest) {
  const int64_t *dims = w->arrays->shape.dims;
  int64_t last = w->arrays->shape.ndim - 1;
  w->first += w->count;
  if (w->first >= w->end)
    return false;
  advance(w, last, w->count);
  for (int64_t d = last; w->position[d] == dims[d]; d--) {
    advance(w, d, -dims[d]);
    advance(w, d - 1, 1);
  }
  w->count = min64(min64(longest, w->end - w->first), dims[last] - w->position[last]);
  return true;
}

static void swap_dims(array *arrays, int count, int64_t first, int64_t second) {
  for (int i = 0; i < count; i++)
    arrays[i] = array_transpose(&arrays[i], first, second);
}

void arrange_for_walk(array *arrays, int count) {
  arrays_coalesce(arrays, count);
  if (arrays->shape.ndim == 1)
    return;
  for (int64_t sorted = 1; sorted < arrays->shape.ndim; sorted++)
    for (int64_t d = sorted; d > 0 && arrays->stride[d - 1] < arrays->stride[d]; d--)
      swap_dims(arrays, count, d - 1, d);
  arrays_coalesce(arrays, count);
  const int64_t *dims = arrays->shape.dims;
  int64_t last = arrays->shape.ndim - 1;
  for (int64_t d = last - 1; d >= 0 && dims[last] < SHORT_RUN; d--)
    if (dims[d] > dims[last])
      swap_dims(arrays, count, d, last);
}
