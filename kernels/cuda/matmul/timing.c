/* Times the methods of one product against each other. */
#include "kernels/cuda/matmul/product.h"

#include "kernels/cuda/common/contest.h"
#include "runtime/gpu.h"
#include "runtime/room.h"

enum { LAUNCH_NANOSECONDS = 20000 };
_Static_assert((int)MOST_METHODS <= (int)MOST_ENTRANTS, "every method can enter a contest");

static timing_budget budget = {.first_seconds = 2};

typedef struct trial {
  const method *methods;
  description *described;
  product job;
  void *workspace;
} trial;

bool timing_is_affordable(void) {
  return budget_allows(&budget);
}

static bool run_method(void *context, int index) {
  const trial *t = context;
  return method_run(&t->methods[index], t->described, &t->job, t->workspace) ==
         CUBLAS_STATUS_SUCCESS;
}

int fastest_method(const method *methods, int count, description *described, const product *job) {
  const double started = timing_clock();
  trial t = {methods, described, *job};
  size_t most_bytes = 0;
  for (int i = 0; i < count; i++)
    most_bytes = methods[i].workspace_bytes > most_bytes ? methods[i].workspace_bytes : most_bytes;
  storage *workspace = storage_create_if_room(GT_CUDA, most_bytes);
  storage *scratch = storage_create_if_room(GT_CUDA, job->accumulate ? array_bytes(&job->out) : 0);
  int fastest = -1;
  if (workspace && scratch) {
    t.workspace = workspace->data;
    if (job->accumulate) {
      t.job.out.data = scratch->data;
      gpu_set_bytes(scratch->data, 0, scratch->bytes);
    }
    fastest = contest_winner(&(contest){run_method, &t, count, LAUNCH_NANOSECONDS});
  }
  storage_release(workspace);
  storage_release(scratch);
  budget_charge(&budget, started);
  return fastest;
}
