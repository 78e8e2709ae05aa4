/* When a connection fails, NCCL records the error but its kernel keeps spinning. Gestalt's own
 * thread may by then be waiting for that kernel, so another thread has to poll for the error. */
#include "comm/nccl/errors.h"

#include "runtime/error.h"
#include "runtime/list.h"
#include "runtime/thread.h"

enum { NANOSECONDS_BETWEEN_LOOKS = 250000000 };

static struct {
  uv_thread_t thread;
  uv_cond_t emptied;
  uv_mutex_t lock;                /* over the list */
  LIST(ncclComm_t) communicators; /* the thread runs while there are any */
} lookout;

void nccl_check(ncclResult_t status, const char *what) {
  if (status == ncclInProgress)
    fatal("NCCL did not wait in %s. Unset NCCL_COMM_BLOCKING", what);
  if (status != ncclSuccess)
    fatal("NCCL failed in %s: %s. %s", what, ncclGetErrorString(status), ncclGetLastError(NULL));
}

/* On a blocking communicator, ncclCommGetAsyncError only reads a flag and makes no CUDA call. */
static void look_out(void *unused) {
  (void)unused;
  uv_mutex_lock(&lookout.lock);
  while (lookout.communicators.count > 0) {
    for (int i = 0; i < lookout.communicators.count; i++) {
      ncclResult_t state = ncclSuccess;
      ncclCommGetAsyncError(lookout.communicators.items[i], &state);
      if (state != ncclSuccess && state != ncclInProgress)
        fatal_on_other_thread("NCCL failed during a collective: %s. %s", ncclGetErrorString(state),
                              ncclGetLastError(NULL));
    }
    uv_cond_timedwait(&lookout.emptied, &lookout.lock, NANOSECONDS_BETWEEN_LOOKS);
  }
  uv_mutex_unlock(&lookout.lock);
}

void nccl_errors_follow(ncclComm_t communicator) {
  bool first = lookout.communicators.count == 0;
  if (first && (uv_mutex_init(&lookout.lock) || uv_cond_init(&lookout.emptied)))
    fatal("the system has no lock left for following NCCL's errors");
  uv_mutex_lock(&lookout.lock);
  LIST_PUSH(lookout.communicators, communicator);
  uv_mutex_unlock(&lookout.lock);
  int status = first ? thread_start(&lookout.thread, look_out, NULL) : 0;
  if (status < 0)
    fatal("cannot start a thread to follow NCCL's errors: %s", uv_strerror(status));
}

void nccl_errors_stop(void) {
  if (lookout.communicators.count == 0)
    return;
  uv_mutex_lock(&lookout.lock);
  LIST_CLEAR(lookout.communicators);
  uv_cond_signal(&lookout.emptied);
  uv_mutex_unlock(&lookout.lock);
  uv_thread_join(&lookout.thread);
  uv_cond_destroy(&lookout.emptied);
  uv_mutex_destroy(&lookout.lock);
}
