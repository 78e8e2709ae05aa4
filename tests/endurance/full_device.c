/* A GPU whose memory really runs out. It needs the GPU to itself. */
#include "runtime/gpu.h"
#include "runtime/room.h"
#include "tests/endurance/learner.h"
#include "tests/engine/job.h"
#include "tests/support/driver.h"

#include <math.h>
#include <stdio.h>

/* A whole number of segments. */
static int64_t share_of_free(double share) {
  const int64_t segment = 2 << 20;
  CHECK(gpu_start());
  memory_set_guards(false);
  gt_memory_trim(GT_CUDA);
  return (int64_t)((double)driver_free_bytes() * share) / segment * segment;
}

static gt_tensor take(int64_t bytes) {
  return gt_zeros(GT_SHAPE(bytes), GT_U8, HERE);
}

static void the_cache_is_freed_for_a_request_that_then_fits(void **state) {
  const int64_t tenth = share_of_free(0.1);
  gt_release(take(6 * tenth));
  CHECK_EQUAL(gt_memory_reserved(GT_CUDA), 6 * tenth);
  gt_release(take(7 * tenth));
  CHECK_EQUAL(gt_memory_reserved(GT_CUDA), 7 * tenth);
  void *apart = memory_allocate_apart(GT_CUDA, 4 * tenth);
  CHECK(apart && gt_memory_reserved(GT_CUDA) == 0);
  device_free(GT_CUDA, apart);
}

/* A segment that is partly in use cannot be given back, so its rest stays cached. */
static void a_refusal_has_its_figures_and_training_goes_on(void **state) {
  const int64_t tenth = share_of_free(0.1);
  const double mib = (double)(tenth >> 20);
  char figures[200];
  snprintf(figures, sizeof figures,
           "out of cuda memory: %.1f MiB was asked for, with %.1f MiB in use and %.1f MiB cached",
           5 * mib, 4 * mib, 2 * mib);
  gt_release(take(6 * tenth));
  take(4 * tenth);
  CHECK_NO_TENSOR(take(5 * tenth), figures);

  learner l;
  CHECK(learner_create(&l, HERE, true));
  CHECK(isfinite(learner_step(&l, 2, 48)));
  /* The ids fit, and their embeddings do not. */
  CHECK_REFUSED(isfinite(learner_step(&l, tenth / 1024, 48)), "out of cuda memory");
  CHECK(isfinite(learner_step(&l, 2, 48)));
  learner_destroy(&l);
}

static gt_tensor take_and_count(void *bytes) {
  return gt_ones(GT_SCALAR, gt_dtype_of(take(*(int64_t *)bytes)), HERE);
}

static void a_capture_that_does_not_fit_can_be_tried_again(void **state) {
  int64_t bytes = share_of_free(0.6);
  gt_graph *graph = gt_graph_create(take_and_count, &bytes);
  CHECK_VALUES(gt_graph_run(graph), 1);
  gt_tensor in_the_way = take(bytes);
  CHECK_NO_TENSOR(gt_graph_run(graph), "out of cuda memory");
  gt_release(in_the_way);
  for (int run = 0; run < 2; run++)
    CHECK_VALUES(gt_graph_run(graph), 1);
  gt_graph_destroy(graph);
  CHECK(gt_memory_reserved(GT_CUDA) < (size_t)bytes);
}

/* Its pool is gone, so its segment would be freed at once, which would end the capture. */
static void memory_that_outlived_its_graph_can_go_during_a_capture(void **state) {
  share_of_free(0);
  pool *old = pool_create();
  pool_use(old);
  storage *survivor = storage_create(GT_CUDA, 1);
  pool_use(NULL);
  pool_destroy(old);
  CHECK(gpu_capture_begin());
  storage_release(survivor);
  gpu_graph *graph = gpu_capture_end(true);
  if (CHECK(graph))
    gpu_graph_destroy(graph);
  gt_memory_trim(GT_CUDA);
  CHECK_EQUAL(gt_memory_reserved(GT_CUDA), 0);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {
      JOB_TEST(the_cache_is_freed_for_a_request_that_then_fits),
      JOB_TEST(a_refusal_has_its_figures_and_training_goes_on),
      JOB_TEST(a_capture_that_does_not_fit_can_be_tried_again),
      JOB_TEST(memory_that_outlived_its_graph_can_go_during_a_capture)};
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
