/* Host memory stays flat while the shapes keep changing. */
#include "tests/endurance/learner.h"
#include "tests/engine/job.h"

#include <malloc.h>
#include <math.h>
#include <stdlib.h>

/* Most steps are tiny. Every so often one has a shape that is new, and so needs new plans. These
 * have filled the caches before the first half of the run ends. */
enum { STEPS = 10000, NEW_SHAPE_EVERY = 20, LONGEST = 16, ALLOWED_GROWTH = 64 << 10 };

static double heap_bytes(void) {
  const struct mallinfo2 heap = mallinfo2();
  return (double)(heap.uordblks + heap.hblkhd);
}

/* Training alone would take far longer to fill the cache of boxing plans. */
static void box_a_new_shape(int step) {
  gt_scope scope = gt_scope_begin();
  gt_to_global(gt_zeros(GT_SHAPE(1 + step / LONGEST, 1 + step % LONGEST), GT_F32, ALL(GT_S(0))),
               ALL(GT_B));
  gt_scope_end(scope);
}

static void memory_stays_flat(void **state) {
#ifdef __SANITIZE_ADDRESS__
  skip(); /* its allocator keeps no such count */
#endif
  learner l;
  double halfway = 0;
  CHECK(learner_create(&l, ALL(GT_S(0)), false));
  for (int step = 0; step < STEPS; step++) {
    if (step == STEPS / 2)
      halfway = heap_bytes();
    box_a_new_shape(step);
    const int shape = step % NEW_SHAPE_EVERY ? step % 3 : step / NEW_SHAPE_EVERY;
    CHECK(isfinite(learner_step(&l, 1 + shape / LONGEST, 1 + shape % LONGEST)));
  }
  CHECK(halfway > 0);
  CHECK_NEAR(heap_bytes(), halfway, ALLOWED_GROWTH);
  learner_destroy(&l);
}

int main(int argc, char **argv) {
  setenv("OMP_NUM_THREADS", "1", true);
  const struct CMUnitTest tests[] = {JOB_TEST(memory_stays_flat)};
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
