/* Jobs that go wrong, mostly on rank 1, for test_faults.py to watch from outside: jobs NAME. */
#include <gestalt.h>

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool at_fault;

static gt_layout everywhere(gt_sbp sbp) {
  return GT_ON(gt_placement_all(GT_CPU), sbp);
}

static gt_tensor reduce(int64_t length, gt_dtype dtype) {
  return gt_relu(gt_ones(GT_SHAPE(length), dtype, everywhere(GT_P)));
}

/* Gradients in a bucket, an empty shard, a masked score and a move to another placement. */
static void healthy(void) {
  gt_tensor w = gt_parameter(gt_ones(GT_SHAPE(4, 2), GT_F32, everywhere(GT_B)));
  gt_tensor y = gt_matmul(gt_ones(GT_SHAPE(2, 4), GT_F32, everywhere(GT_S(0))), w);
  gt_backward(gt_sum(y, GT_ALL_DIMS, false));
  gt_masked_fill(y, gt_ones(GT_SHAPE(2, 2), GT_BOOL, everywhere(GT_B)), -INFINITY);
  gt_barrier();
  gt_report("%g %g", gt_item(gt_max(y, GT_ALL_DIMS, false)),
            gt_item(gt_sum(gt_grad(w), GT_ALL_DIMS, false)));
}

static void killed(void) {
  if (at_fault)
    raise(SIGKILL);
  reduce(4, GT_F32);
}

static void stopped(void) {
  if (at_fault)
    raise(SIGSTOP);
  reduce(4, GT_F32);
}

static void stuck(void) {
  if (at_fault)
    pause();
  gt_barrier();
}

static void returns_early(void) {
  if (!at_fault)
    reduce(4, GT_F32);
}

static void other_collective(void) {
  gt_to_global(gt_ones(GT_SHAPE(4), GT_F32, everywhere(at_fault ? GT_S(0) : GT_P)),
               everywhere(GT_B));
}

static void other_size(void) {
  reduce(at_fault ? 5 : 4, GT_F32);
}

static void other_values(void) {
  gt_neg(gt_full(GT_SHAPE(4), at_fault, GT_F32, everywhere(GT_B)));
}

static void makes_nan(void) {
  gt_neg(gt_sqrt(gt_arange(0, -2, -1, GT_F32, everywhere(GT_S(0)))));
}

static void overflows(void) {
  gt_neg(gt_exp(gt_full(GT_SHAPE(2), 100, GT_F16, everywhere(GT_B))));
}

int main(int argc, char **argv) {
#define JOB(function)                                                                              \
  { #function, function }
  const struct {
    const char *name;
    void (*run)(void);
  } jobs[] = {JOB(healthy),       JOB(killed),           JOB(stopped),    JOB(stuck),
              JOB(returns_early), JOB(other_collective), JOB(other_size), JOB(other_values),
              JOB(makes_nan),     JOB(overflows)};
  if (argc != 2)
    return EXIT_FAILURE;
  printf("process %d\n", (int)getpid());
  fflush(stdout);
  gt_init(NULL, NULL);
  at_fault = gt_rank() == 1;
  for (size_t i = 0; i < sizeof jobs / sizeof *jobs; i++)
    if (strcmp(jobs[i].name, argv[1]) == 0)
      jobs[i].run();
  gt_finalize();
}
