/* Jobs in which a rank dies, stalls or computes something that it should not. */
#include "tests/faults/jobs.h"

#include <limits.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#ifdef GESTALT_WITH_CUDA
#include "runtime/cuda.h"
#endif

/* Gradients in a bucket, an empty shard, a masked score and a move to another placement. */
static void healthy(void) {
  gt_tensor w = gt_parameter(gt_ones(GT_SHAPE(4, 2), GT_F32, everywhere(GT_B)));
  gt_tensor y = gt_matmul(gt_ones(GT_SHAPE(2, 4), GT_F32, everywhere(GT_S(0))), w);
  gt_backward(gt_sum(y, GT_ALL_DIMS, false));
  gt_masked_fill(y, gt_ones(GT_SHAPE(2, 2), GT_BOOL, everywhere(GT_B)), -INFINITY);
  gt_barrier();
  gt_report("%g %g", gt_item(gt_max(y, GT_ALL_DIMS, false)),
            gt_item(gt_sum(gt_grad(w), GT_ALL_DIMS, false)));
  gt_graph *graph = captured_reduction();
  gt_graph_run(graph);
  gt_report("replayed %g", gt_item(gt_graph_run(graph)));
}

#ifdef GESTALT_WITH_CUDA
static void outlast_timeout(void *unused) {
  (void)unused;
  const char *timeout = getenv("GESTALT_TIMEOUT");
  sleep((unsigned)strtoul(timeout ? timeout : "0", NULL, 10) + 2);
}
#endif

/* Behind the slow work there are enough collectives to hold up the host as well. */
static void works_long(void) {
  connect_ranks();
#ifdef GESTALT_WITH_CUDA
  cuda_ok(cudaLaunchHostFunc(gpu.stream, outlast_timeout, NULL), "the slow work");
#endif
  for (int i = 0; i < 400; i++)
    reduce(4, GT_F32);
}

static void killed(void) {
  connect_ranks();
  if (at_fault)
    raise(SIGKILL);
  reduce(4, GT_F32);
}

/* With a GPU the other rank goes on until its launch queue is full. */
static void stopped(void) {
  connect_ranks();
  if (at_fault)
    raise(SIGSTOP);
  for (int i = 0; i < 100000; i++)
    reduce(4, GT_F32);
}

static void never_connects(void) {
  if (at_fault)
    pause();
  reduce(4, GT_F32);
}

static void misses_replay(void) {
  gt_graph *graph = captured_reduction();
  gt_graph_run(graph);
  if (at_fault)
    pause();
  gt_item(gt_graph_run(graph));
}

static void stuck(void) {
  if (at_fault)
    pause();
  gt_barrier();
}

/* Rank 1 comes once the test has made a file. */
static void comes_when_told(void) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/come", scratch);
  connect_ranks();
  gt_report("waiting");
  while (at_fault && access(path, F_OK) != 0)
    usleep(100000);
  gt_report("%g", gt_item(gt_sum(reduce(4, GT_F32), GT_ALL_DIMS, false)));
}

static void exits_early(void) {
  connect_ranks();
  if (at_fault)
    _Exit(EXIT_SUCCESS);
  reduce(4, GT_F32);
}

/* Rank 2 waits for rank 1 in a call that rank 0 has no part in. */
static void holds_up_a_neighbour(void) {
  gt_placement pair = gt_placement_create(test_device, GT_SHAPE(2), (int[]){1, 2});
  gt_barrier();
  if (at_fault)
    pause();
  if (gt_rank() == 2)
    sleep(1); /* so that rank 0 is the one to report */
  gt_relu(gt_ones(GT_SHAPE(4), GT_F32, GT_ON(pair, GT_P)));
  gt_barrier();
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

/* For a GPU only. */
static void reads_freed_memory(void) {
  connect_ranks();
  if (at_fault) {
    gt_shard shard;
    gt_scope scope = gt_scope_begin();
    gt_shard_of(gt_ones(GT_SHAPE(1 << 26), GT_F32, GT_LOCAL(GT_CUDA)), NULL, &shard);
    gt_scope_end(scope);
    gt_tensor dangling = gt_borrow(shard.data, shard.shape, GT_F32, GT_CUDA, NULL);
    gt_memory_trim(GT_CUDA);
    gt_sum(dangling, GT_ALL_DIMS, false);
  }
  reduce(4, GT_F32);
}

const job FAILURES[] = {JOB(healthy),
                        JOB(killed),
                        JOB(stopped),
                        JOB(stuck),
                        JOB(comes_when_told),
                        JOB(other_values),
                        JOB(makes_nan),
                        JOB(overflows),
                        JOB(works_long),
                        JOB(never_connects),
                        JOB(misses_replay),
                        JOB(reads_freed_memory),
                        JOB(exits_early),
                        JOB(holds_up_a_neighbour),
                        {0}};
