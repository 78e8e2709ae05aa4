/* Steps through a row-major range of the elements of arrays of one shape, a run of the last
 * dimension at a time:
 *
 *   for (walk w = walk_over(arrays, 2, begin, end); walk_next(&w, CHUNK);)
 *     use(walk_span(&w, 0), walk_span(&w, 1));
 */
#ifndef KERNELS_CPU_COMMON_WALK_H
#define KERNELS_CPU_COMMON_WALK_H

#include "kernels/cpu/common/span.h"

enum { WALK_MOST_ARRAYS = 4 };

/* Below this length, starting a run costs more than striding would. */
enum { SHORT_RUN = 8 };

typedef struct walk {
  const array *arrays;
  int array_count;
  int64_t first, count, end; /* the run is `count` elements from row-major index `first` */
  int64_t position[GT_MAX_DIMS];
  int64_t offset[WALK_MOST_ARRAYS]; /* of the run's first element, in each array */
} walk;

/* The arrays have at least one dimension. */
walk walk_over(const array *arrays, int array_count, int64_t begin, int64_t end);
/* Moves to the next run, of at most `longest` elements. Gives false at the end. */
bool walk_next(walk *w, int64_t longest);

static inline int64_t last_stride(const array *a) {
  return a->stride[a->shape.ndim - 1];
}

static inline span walk_span(const walk *w, int which) {
  return span_at(&w->arrays[which], w->offset[which], last_stride(&w->arrays[which]), w->count);
}

/* For work that may be done in any order: permutes and coalesces the dimensions so that runs are
 * long, and follow the first array's order in memory. */
void arrange_for_walk(array *arrays, int count);

#endif
