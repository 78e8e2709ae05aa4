/* Giving back everything that the library holds, at the end of the job. */
#include "runtime/allocator.h"
#include "runtime/cache.h"
#include "runtime/device.h"
#include "runtime/error.h"
#include "runtime/gpu.h"
#include "runtime/recycler.h"

enum { MOST_SHUTDOWN_CALLS = 16 };

static void (*shutdown_calls[MOST_SHUTDOWN_CALLS])(void);
static int shutdown_call_count;

void at_shutdown(void (*release)(void)) {
  if (shutdown_call_count == MOST_SHUTDOWN_CALLS)
    fatal("at_shutdown holds at most %d calls", MOST_SHUTDOWN_CALLS);
  shutdown_calls[shutdown_call_count++] = release;
}

void devices_shutdown(void) {
  caches_clear();
  while (shutdown_call_count > 0)
    shutdown_calls[--shutdown_call_count]();
  memory_trim(GT_CPU);
  memory_trim(GT_CUDA);
  recyclers_clear();
  gpu_stop();
}
