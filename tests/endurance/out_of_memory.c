/* Each allocation of tensor memory fails in turn. With the cache off, every one reaches
 * posix_memalign, which this program stands in for. */
#include "tests/endurance/learner.h"
#include "tests/engine/job.h"

#include <errno.h>
#include <limits.h>
#include <malloc.h>
#include <math.h>
#include <stdlib.h>

enum { TENSOR_ALIGNMENT = 256, TRY_AND_RETRY = 2, FEWEST_ALLOCATIONS = 50 };

static _Thread_local int to_grant, to_refuse;
static _Thread_local bool has_refused;

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int posix_memalign(void **memory, size_t alignment, size_t bytes) {
  if (alignment == TENSOR_ALIGNMENT && to_refuse > 0 && to_grant-- <= 0) {
    to_refuse--;
    has_refused = true;
    return ENOMEM;
  }
  *memory = memalign(alignment, bytes);
  return *memory ? 0 : ENOMEM;
}

/* Gives the first loss. A learner that has met a failure must be able to train again. */
static double train(gt_layout rows, bool mixed, int granted, int refused) {
  const size_t before = gt_memory_in_use(GT_CPU);
  double loss = NAN;
  learner l;
  gt_manual_seed(0);
  gt_scope scope = gt_scope_begin();
  to_grant = granted;
  to_refuse = refused;
  has_refused = false;
  const bool created = learner_create(&l, rows, mixed);
  if (created)
    loss = learner_step(&l, 2, 3);
  to_refuse = 0;
  if (has_refused && refused >= TRY_AND_RETRY)
    CHECK_REFUSED(!gt_error(), "out of cpu memory");
  if (created)
    CHECK(isfinite(learner_step(&l, 2, 3)));
  learner_destroy(&l);
  gt_scope_end(scope);
  CHECK(!gt_error());
  gt_clear_error();
  CHECK_EQUAL(gt_memory_in_use(GT_CPU), before);
  return loss;
}

static void refuse_each(gt_layout rows, bool mixed, int refused) {
  int granted = 0;
  do {
    job_case("allocation %d", granted);
    train(rows, mixed, granted++, refused);
  } while (has_refused);
  CHECK(granted > FEWEST_ALLOCATIONS);
}

static void a_retry_that_succeeds_changes_nothing(void **state) {
  const double expected = train(HERE, false, 0, 0);
  CHECK_EQUAL(train(HERE, false, FEWEST_ALLOCATIONS / 2, 1), expected);
  CHECK(has_refused);
}

static void one_allocation_fails(void **state) {
  refuse_each(ALL(GT_S(0)), true, TRY_AND_RETRY);
}

static void every_later_allocation_fails_too(void **state) {
  refuse_each(HERE, false, INT_MAX);
}

int main(int argc, char **argv) {
  setenv("GESTALT_MEMORY_CACHE", "0", true);
  setenv("OMP_NUM_THREADS", "1", true);
  const struct CMUnitTest tests[] = {JOB_TEST(a_retry_that_succeeds_changes_nothing),
                                     JOB_TEST(one_allocation_fails),
                                     JOB_TEST(every_later_allocation_fails_too)};
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
