/* Free lists of fixed-size records, which keep malloc off the op path. */
#ifndef RUNTIME_RECYCLER_H
#define RUNTIME_RECYCLER_H

#include "gestalt/types.h"

/* Give the first field and zero the rest: static recycler nodes = {sizeof(node)}. */
typedef struct recycler {
  size_t record_bytes;
  void *free_records;
  bool listed;
  struct recycler *next_in_use;
} recycler;

/* A zeroed record. */
void *recycler_take(recycler *from);
void recycler_give(recycler *to, void *record);

/* Frees every spare record, at shutdown. */
void recyclers_clear(void);

#endif
