/* For GESTALT_TIMEOUT: how far a stream has got through its collectives. The host only queues
 * those, and a graph replays them without it, so the stream itself keeps this record, in mapped
 * host memory. Any thread may read it with no CUDA call, even while a graph is being captured. */
#ifndef COMM_WATCH_PROGRESS_H
#define COMM_WATCH_PROGRESS_H

#include "gestalt/types.h"

GT_BEGIN_DECLS

typedef struct call_text {
  char text[640];
} call_text;

typedef struct gpu_progress {
  uint32_t passed; /* entries into calls and exits from them, so it is odd during a call */
  call_text call;  /* the last call that was entered */
} gpu_progress;

/* The rest exists only in a build with CUDA. */
gpu_progress *gpu_progress_create(void);
void gpu_progress_destroy(gpu_progress *progress);
/* These queue a kernel that updates the record. `stream` is a cudaStream_t. */
void gpu_progress_enter(gpu_progress *progress, const call_text *call, void *stream);
void gpu_progress_leave(gpu_progress *progress, void *stream);

GT_END_DECLS
#endif
