/* What the Python tests start:
 *
 *   train FOLDER STEPS [CALL]  resumes if it can, prints each loss, and saves after step STEPS. It
 *                              prints its calls to the disk, and is killed before number CALL
 *   copy FROM TO               reads every tensor and saves it again */
#include "tests/checkpoint/disk.h"
#include "tests/checkpoint/run.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static _Atomic long calls_left;

static int log_or_die(const char *call, const char *path) {
  if (--calls_left == 0)
    raise(SIGKILL);
  gt_report("%s %s", call, path);
  return 0;
}

/* It leaves the save for gt_finalize to finish. */
static void train(const char *folder, long steps, long fatal_call) {
  run *r = run_create(folder, GT_ON(gt_placement_all(GT_CPU), GT_S(0)), GT_SHARD_NOTHING);
  if (gt_checkpoint_exists(r->checkpoint))
    gt_checkpoint_restore(r->checkpoint);
  while (r->step < steps) {
    double loss = run_step(r);
    gt_report("loss %d %.9g %g", (int)r->step, loss, gt_scaler_value(r->scaler));
  }
  calls_left = fatal_call;
  disk_before = log_or_die;
  gt_checkpoint_save(r->checkpoint);
  gt_finalize();
  run_destroy(r);
}

static void copy(const char *from, const char *to) {
  gt_weights *weights = gt_weights_open(from);
  const int count = gt_weights_count(weights);
  gt_named_tensor *tensors = calloc((size_t)count, sizeof *tensors);
  for (int i = 0; i < count; i++) {
    gt_shape shape;
    const char *name = gt_weights_name(weights, i);
    gt_weights_find(weights, name, &shape, NULL);
    gt_layout layout = GT_ON(gt_placement_all(GT_CPU), shape.ndim ? GT_S(0) : GT_B);
    tensors[i] = (gt_named_tensor){name, gt_weights_read(weights, name, 0, layout)};
  }
  gt_save(to, tensors, count, NULL);
  free(tensors);
  gt_weights_close(weights);
  gt_finalize();
}

int main(int argc, char **argv) {
  if (argc < 4 || !gt_init(&argc, &argv))
    return EXIT_FAILURE;
  if (!strcmp(argv[1], "copy"))
    copy(argv[2], argv[3]);
  else
    train(argv[2], strtol(argv[3], NULL, 10), argc > 4 ? strtol(argv[4], NULL, 10) : 0);
  return EXIT_SUCCESS;
}
