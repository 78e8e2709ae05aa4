/* How much of the allocator's cache lies between live tensors, where no trim can free it. */
#include "tests/engine/job.h"

/* A little less, so that it takes that many with its guards. */
static gt_tensor mebibytes(int64_t count) {
  gt_tensor t = gt_zeros(GT_SHAPE((count << 20) - 1024), GT_U8, HERE);
  CHECK(gt_evaluate(t));
  return t;
}

/* Each layer frees a temporary, and then saves a smaller activation. */
static void activations_do_not_pin_the_memory_of_temporaries(void **state) {
  enum { LAYERS = 6, TEMPORARY = 30, ACTIVATION = 18, SLACK = 16 };
  mebibytes(16L * ACTIVATION); /* the weights, beside which the cache is small */
  for (int layer = 0; layer < LAYERS; layer++) {
    gt_release(mebibytes(TEMPORARY));
    mebibytes(ACTIVATION);
  }
  gt_memory_trim(test_device);
  CHECK(gt_memory_reserved(test_device) - gt_memory_in_use(test_device) < (size_t)SLACK << 20);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {JOB_TEST(activations_do_not_pin_the_memory_of_temporaries)};
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
