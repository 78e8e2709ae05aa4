/* A pool cuts large segments into blocks, and joins free neighbours again. */
#ifndef RUNTIME_POOL_H
#define RUNTIME_POOL_H

#include "runtime/allocator.h"

typedef struct block {
  char *data;
  size_t bytes;
  bool is_free;
  bool small; /* cut from a segment that serves small requests only */
  pool *owner;
  struct block *before, *after; /* neighbours within the segment */
  struct block *previous_free, *next_free;
} block;

/* The pool that serves a device now. */
pool *pool_of(gt_device device);
/* NULL, with no error, if the system has no more. */
block *pool_take(pool *from, size_t bytes);
void pool_give(block *used);
/* Whether pool_create has made one that is not yet destroyed, so that a graph may exist. */
bool graph_pools_exist(void);

#endif
