/* Times the methods of one product against each other. */
#include "kernels/cuda/matmul/product.h"

#include "kernels/cuda/contest.h"
#include "runtime/allocator.h"
#include "runtime/gpu.h"

enum { LAUNCH_NANOSECONDS = 20000 };
_Static_assert((int)MOST_METHODS <= (int)MOST_ENTRANTS, "every method can enter a contest");

static timing_budget budget = {.first_seconds = 2};

typedef struct trial {
  const method *methods;
  description *described;
  product job;
} trial;

bool timing_is_affordable(void) {
  return budget_allows(&budget);
}

static bool run_method(void *context, int index) {
  const trial *t = context;
  return method_run(&t->methods[index], t->described, &t->job) == CUBLAS_STATUS_SUCCESS;
}

int fastest_method(const method *methods, int count, description *described, const product *job) {
  const double started = timing_clock();
  trial t = {methods, described, *job};
  storage *scratch = storage_create(GT_CUDA, job->accumulate ? array_bytes(&job->out) : 0);
  if (!scratch)
    return -1;
  if (job->accumulate) {
    t.job.out.data = scratch->data;
    gpu_set_bytes(scratch->data, 0, scratch->bytes);
  }
  const int fastest = contest_winner(&(contest){run_method, &t, count, LAUNCH_NANOSECONDS});
  storage_release(scratch);
  budget_charge(&budget, started);
  return fastest;
}
