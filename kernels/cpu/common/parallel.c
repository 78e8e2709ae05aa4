#include "kernels/cpu/common/parallel.h"

#include "runtime/allocator.h"
#include "runtime/device.h"
#include "runtime/shape.h"

#include <omp.h>

/* Less than this takes no longer than waking a thread. */
enum { LEAST_COST_PER_THREAD = 1 << 16, CACHE_LINE = 64 };

void cpu_parallel(cpu_task task, const void *context, int64_t count, int64_t cost,
                  size_t scratch_bytes) {
  if (count == 0)
    return;
  int64_t least_items = ceil_div(LEAST_COST_PER_THREAD, max64(cost, 1));
  int64_t parts = min64(settings.cpu_threads, count / least_items);
  if (parts < 2 || omp_in_parallel())
    parts = 1;
  size_t pitch = (scratch_bytes + CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
  storage *scratch = pitch ? storage_create(GT_CPU, (size_t)parts * pitch) : NULL;
  if (pitch && !scratch)
    return;
  if (parts == 1) {
    task(context, 0, count, scratch ? scratch->data : NULL);
  } else {
    /* The team is always the same size, since libgomp ends the threads that a smaller one omits. */
#pragma omp parallel for num_threads(settings.cpu_threads) schedule(static, 1)
    for (int64_t part = 0; part < parts; part++) {
      int64_t begin = count / parts * part + min64(part, count % parts);
      task(context, begin, begin + count / parts + (part < count % parts),
           scratch ? (char *)scratch->data + (size_t)part * pitch : NULL);
    }
  }
  storage_release(scratch);
}
