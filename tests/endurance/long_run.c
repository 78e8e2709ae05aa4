/* Memory stays flat while the shapes keep changing. */
#include "runtime/allocator.h"
#include "tests/endurance/learner.h"
#include "tests/engine/job.h"
#include "tests/support/driver.h"

#include <malloc.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { STEPS = 10000, MOST_ROWS = 16, KIB = 1 << 10, MIB = 1 << 20 };

/* Most steps are tiny. Every so often one has a shape that is new, and so needs new plans. These
 * have filled the caches, cuBLASLt's own among them, before the first half of the run ends. */
typedef struct course {
  int new_shape_every, longest;
  double allowed_heap_growth;
} course;

/* A GPU's libraries load a kernel when a shape first needs it. Leaked plans would take more. */
static const course COURSES[] = {[GT_CPU] = {20, 32, 64 * KIB}, [GT_CUDA] = {2, 512, 2 * MIB}};
/* The pool and the driver both grow by whole segments. */
static const double ALLOWED_SEGMENT_GROWTH = 16 * MIB;

typedef struct meters {
  double heap, resident, in_use, reserved, driver_free;
} meters;

static double resident_bytes(void) {
  char line[256] = "";
  char *second = line;
  FILE *file = fopen("/proc/self/statm", "r");
  if (CHECK(file && fgets(line, sizeof line, file)))
    strtod(line, &second);
  if (file)
    fclose(file);
  return strtod(second, NULL) * (double)sysconf(_SC_PAGESIZE);
}

static meters read_meters(int step) {
  const struct mallinfo2 heap = mallinfo2();
  const meters m = {(double)(heap.uordblks + heap.hblkhd), resident_bytes(),
                    (double)gt_memory_in_use(test_device), (double)gt_memory_reserved(test_device),
                    (double)driver_free_bytes()};
  gt_report("step %5d, in KiB: heap %.0f, resident %.0f, in use %.0f, reserved %.0f, free on the "
            "GPU %.0f",
            step, m.heap / KIB, m.resident / KIB, m.in_use / KIB, m.reserved / KIB,
            m.driver_free / KIB);
  return m;
}

/* Training alone would take far longer to fill the cache of boxing plans. */
static void box_a_new_shape(int step) {
  gt_scope scope = gt_scope_begin();
  gt_to_global(gt_zeros(GT_SHAPE(1 + step / MOST_ROWS, 1 + step % MOST_ROWS), GT_F32, ALL(GT_S(0))),
               ALL(GT_B));
  gt_scope_end(scope);
}

/* The stride shares no factor with the number of shapes, so none comes twice, and both halves of
 * the run have large ones and small. */
static double train(learner *l, const course *c, int step) {
  const int stride = 3169;
  const int shape = step % c->new_shape_every
                        ? step % 3
                        : step / c->new_shape_every * stride % (MOST_ROWS * c->longest);
  return learner_step(l, 1 + shape / c->longest, 1 + shape % c->longest);
}

static void memory_stays_flat(void **state) {
#ifdef __SANITIZE_ADDRESS__
  skip(); /* its allocator keeps no such count */
#endif
  const course *c = &COURSES[test_device];
  learner l;
  meters halfway = {0};
  memory_set_guards(test_device == GT_CPU); /* on a GPU each would be waited for */
  CHECK(learner_create(&l, ALL(GT_S(0)), test_device == GT_CUDA));
  for (int step = 0; step < STEPS; step++) {
    if (step == STEPS / 2)
      halfway = read_meters(step);
    else if (step % (STEPS / 10) == 0)
      read_meters(step);
    box_a_new_shape(step);
    CHECK(isfinite(train(&l, c, step)));
  }
  const meters end = read_meters(STEPS);
  CHECK(halfway.heap > 0 && halfway.resident > 0 && halfway.in_use > 0);
  CHECK_EQUAL(halfway.driver_free > 0, test_device == GT_CUDA);
  CHECK_EQUAL(end.in_use, halfway.in_use);
  CHECK_NEAR(end.heap, halfway.heap, c->allowed_heap_growth);
  CHECK(end.resident - halfway.resident <= ALLOWED_SEGMENT_GROWTH);
  CHECK(end.reserved - halfway.reserved <= ALLOWED_SEGMENT_GROWTH);
  CHECK(halfway.driver_free - end.driver_free <= ALLOWED_SEGMENT_GROWTH);
  learner_destroy(&l);
}

int main(int argc, char **argv) {
  setenv("OMP_NUM_THREADS", "1", true);
  const struct CMUnitTest tests[] = {JOB_TEST(memory_stays_flat)};
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
