/* A stable sort on the GPU. */
#ifndef KERNELS_CUDA_INDEXING_SORT_H
#define KERNELS_CUDA_INDEXING_SORT_H

#include "gestalt/types.h"

GT_BEGIN_DECLS

typedef struct __attribute__((aligned(16))) sort_entry {
  uint64_t key;
  int64_t payload;
} sort_entry;

/* Sorts each of `lines` lines of `length` entries by rising key. `entries` has room for twice as
 * many, and the result is whichever half they end in. */
const sort_entry *sort_entries(sort_entry *entries, int64_t lines, int64_t length);

GT_END_DECLS
#endif
