/* A tiny training run whose losses depend on everything that a checkpoint holds. */
#ifndef TESTS_CHECKPOINT_RUN_H
#define TESTS_CHECKPOINT_RUN_H

#include "gestalt.h"

typedef struct run {
  gt_placement placement;
  gt_model *model;
  gt_layer layer;
  gt_scaler *scaler;
  gt_optimizer *optimizer;
  gt_checkpoint *checkpoint;
  int64_t step;
  double best_loss;
} run;

/* The weight is [2, 3], in the given layout. */
run *run_create(const char *folder, gt_layout weight, gt_sharding level);
/* Gives the loss. */
double run_step(run *r);
bool run_destroy(run *r);

#endif
