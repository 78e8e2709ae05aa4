/* Threads that work through a ring of tasks, the oldest first. A task is a batch, and all the
 * threads share its rows, so that the next batch is ready as soon as it can be. Only one thread may
 * call these functions. */
#ifndef DATA_IMAGES_WORKERS_H
#define DATA_IMAGES_WORKERS_H

#include "gestalt/types.h"

typedef struct workers workers;

/* Both are called on the threads, and are told the task's slot in the ring. */
typedef struct workers_job {
  void (*prepare)(void *context, int worker, int slot, int row);
  void (*finish)(void *context, int slot); /* once, after the last row, if there are any */
  void *context;
} workers_job;

workers *workers_start(int count, int slots, workers_job job);
/* Accepts NULL. */
void workers_stop(workers *w);

/* The slot of the next task to be added. It must be free before it is filled in. */
int workers_next_slot(const workers *w);
void workers_add(workers *w, int rows);
/* Waits for the oldest task, frees its slot, and gives that. */
int workers_take(workers *w);
/* Drops every task. It waits only for the rows that a thread has already begun. */
void workers_cancel(workers *w);

#endif
