/* A forked child computes on the CPU, is refused the GPU and the other ranks, and ends cleanly. */
#include "tests/engine/job.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SIZE = 512, PATIENCE_SECONDS = 30 };

static gt_tensor inherited, other;

static bool holds_in_a_child(bool (*claim)(void)) {
  int status = -1;
  fflush(NULL);
  const pid_t child = fork();
  if (child == 0) {
    alarm(PATIENCE_SECONDS);
    gt_set_error_mode(GT_ERRORS_RETURN);
    const bool holds = claim();
    gt_finalize();
    if (gt_error())
      fprintf(stderr, "in the child: %s\n", gt_error());
    _exit(holds && !gt_error() ? EXIT_SUCCESS : EXIT_FAILURE);
  }
  return waitpid(child, &status, 0) == child && status == 0;
}

static bool refused(bool succeeded) {
  const bool says_why = !succeeded && gt_error() && strstr(gt_error(), "forked");
  if (says_why)
    gt_clear_error();
  return says_why;
}

static bool a_large_product_is_right(void) {
  gt_tensor x = gt_full(GT_SHAPE(SIZE, SIZE), 1, GT_F32, GT_LOCAL(GT_CPU));
  return gt_item(gt_mean(gt_matmul(x, gt_add(x, x)), GT_ALL_DIMS, false)) == 2 * SIZE;
}

static void a_child_computes_after_its_parent_used_threads(void **state) {
  CHECK_VALUES(gt_sum(VECTOR(ALL(GT_S(0)), 1, 2), GT_ALL_DIMS, false), 3);
  CHECK(a_large_product_is_right());
  CHECK(holds_in_a_child(a_large_product_is_right));
  CHECK(a_large_product_is_right());
}

static bool reading_is_refused(void) {
  float values[2];
  return refused(gt_to_host(inherited, GT_F32, values, sizeof values));
}

static bool every_collective_is_refused(void) {
  gt_tensor part = gt_zeros(GT_SHAPE(1), GT_F32, GT_LOCAL(GT_CPU));
  return reading_is_refused() && refused(gt_barrier()) &&
         refused(!gt_is_null(gt_to_global(part, GT_ON(gt_placement_all(GT_CPU), GT_S(0)))));
}

static void a_child_cannot_reach_the_other_ranks(void **state) {
  inherited = VECTOR(ALL(GT_S(0)), 1, 2);
  if (gt_world_size() > 1)
    CHECK(holds_in_a_child(every_collective_is_refused));
  CHECK_VALUES(inherited, 1, 2);
}

static bool the_gpu_is_refused(void) {
  return reading_is_refused() && refused(!gt_is_null(gt_neg(inherited))) &&
         refused(gt_write(inherited, (int64_t[]){0}, other)) &&
         refused(gt_placement_local(GT_CUDA));
}

static void a_child_cannot_use_the_gpu(void **state) {
  inherited = VECTOR(HERE, 1, 2);
  other = VECTOR(HERE, 3, 4);
  if (test_device == GT_CUDA)
    CHECK(holds_in_a_child(the_gpu_is_refused));
  CHECK_VALUES(gt_neg(inherited), -1, -2);
}

int main(int argc, char **argv) {
  const struct CMUnitTest tests[] = {JOB_TEST(a_child_computes_after_its_parent_used_threads),
                                     JOB_TEST(a_child_cannot_reach_the_other_ranks),
                                     JOB_TEST(a_child_cannot_use_the_gpu)};
  return job_main(argc, argv, tests, COUNT_OF(tests));
}
