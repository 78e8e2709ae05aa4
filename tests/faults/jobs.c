/* jobs cpu|cuda NAME [SCRATCH_FOLDER] */
#include "tests/faults/jobs.h"

#include "runtime/allocator.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

bool at_fault;
const char *scratch;

gt_layout everywhere(gt_sbp sbp) {
  return GT_ON(gt_placement_all(test_device), sbp);
}

gt_tensor reduce(int64_t length, gt_dtype dtype) {
  return gt_relu(gt_ones(GT_SHAPE(length), dtype, everywhere(GT_P)));
}

void connect_ranks(void) {
  reduce(4, GT_F32);
  gt_barrier();
}

static gt_tensor add_reduction(void *total) {
  gt_tensor *sum = total;
  gt_write(*sum, NULL, gt_add(*sum, gt_sum(reduce(4, GT_F32), GT_ALL_DIMS, false)));
  return *sum;
}

gt_graph *captured_reduction(void) {
  static gt_tensor total;
  total = gt_zeros(GT_SCALAR, GT_F32, everywhere(GT_B));
  gt_graph *graph = gt_graph_create(add_reduction, &total);
  gt_graph_run(graph);
  gt_graph_run(graph);
  return graph;
}

static const job *find(const job *list, const char *name) {
  while (list->name && strcmp(list->name, name) != 0)
    list++;
  return list->name ? list : NULL;
}

int main(int argc, char **argv) {
  if (argc < 3)
    return EXIT_FAILURE;
  if (!test_choose_device(2, argv))
    return EXIT_SKIPPED;
  const job *chosen = find(FAILURES, argv[2]);
  chosen = chosen ? chosen : find(DISAGREEMENTS, argv[2]);
  if (!chosen)
    return EXIT_FAILURE;
  scratch = argv[3];
  /* Checking them waits for the GPU, and these hosts must run ahead as a real one does. */
  memory_set_guards(false);
  printf("process %d\n", (int)getpid());
  fflush(stdout);
  if (chosen->starts_itself) {
    chosen->run();
    return EXIT_SUCCESS;
  }
  gt_init(NULL, NULL);
  at_fault = gt_rank() == 1;
  chosen->run();
  gt_finalize();
}
