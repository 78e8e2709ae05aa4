/* A few threads that work through numbered items, and then end. A pool that outlived its work, as
 * libuv's does, would hang a forked child at its exit. */
#ifndef NN_CHECKPOINT_DISK_BACKGROUND_H
#define NN_CHECKPOINT_DISK_BACKGROUND_H

#include "runtime/thread.h"

#include <stdbool.h>

enum { MOST_BACKGROUND_THREADS = 4 };

/* A zeroed one is done. It must not be moved. */
typedef struct background {
  void (*work)(void *context, int item);
  void *context;
  int items, started;
  _Atomic int claimed, finished;
  uv_thread_t threads[MOST_BACKGROUND_THREADS];
} background;

/* If no thread can be started, it does the work itself. */
void background_start(background *b, void (*work)(void *context, int item), void *context,
                      int items);
/* Once this has given true, the threads are gone. */
bool background_is_done(background *b, bool wait);

#endif
