#ifndef EXAMPLES_COMMON_ALLOCATE_H
#define EXAMPLES_COMMON_ALLOCATE_H

#include <gestalt.h>
#include <stdlib.h>

/* Zeroed host memory, for free(). Without it the job ends, naming the flag that set `count`. */
static inline void *allocate(int64_t count, size_t size, const char *flag) {
  void *memory = calloc((size_t)count, size);
  if (memory)
    return memory;
  gt_fail("out of host memory for %lld items. Lower %s", (long long)count, flag);
  exit(EXIT_FAILURE);
}

#endif
