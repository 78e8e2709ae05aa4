/* One training step of a GPT: forward, backward, clipping and AdamW. */
#ifndef EXAMPLES_GPT_TRAINER_H
#define EXAMPLES_GPT_TRAINER_H

#include "examples/gpt/model.h"

typedef struct trainer_settings {
  double lr, dropout;
  gt_dtype autocast; /* GT_DTYPE_DEFAULT for none */
  bool graph;        /* captures the step as a CUDA graph */
} trainer_settings;

typedef struct trainer {
  const gpt *model;
  trainer_settings settings;
  gt_scaler *scaler;
  gt_optimizer *optimizer;
  gt_graph *graph;
  gpt_batch batch;
} trainer;

/* A trainer must not be moved once it has taken a step. */
trainer trainer_create(const gpt *model, trainer_settings settings);
void trainer_destroy(trainer *t);

/* Opens the autocast scope that the settings ask for, until gt_autocast_end. */
void trainer_autocast_begin(const trainer *t);

/* Gives the loss before the update, and does not wait for the device. In a graph, every batch has
 * the same shapes. */
gt_tensor trainer_step(trainer *t, gpt_batch batch);

#endif
