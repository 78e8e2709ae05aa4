/* One training step of a GPT: forward and backward for each micro-batch, clipping and AdamW. */
#ifndef EXAMPLES_GPT_TRAINER_H
#define EXAMPLES_GPT_TRAINER_H

#include "examples/gpt/model.h"

typedef struct trainer_settings {
  double lr, dropout;
  gt_dtype autocast; /* GT_DTYPE_DEFAULT for none */
  bool graph;        /* captures the step as a CUDA graph */
  int micro_batches; /* 0 counts as 1 */
  bool fp8;          /* with bf16, for the blocks' linear layers */
  gt_fp8_scaling fp8_scaling;
} trainer_settings;

typedef struct trainer {
  const gpt *model;
  trainer_settings settings;
  gt_scaler *scaler;
  gt_optimizer *optimizer;
  gt_graph *graph;
  gpt_batch *inputs; /* the graph's */
  gt_tensor target_counts;
} trainer;

/* A trainer must not be moved once it has taken a step. */
trainer trainer_create(const gpt *model, trainer_settings settings);
void trainer_destroy(trainer *t);

/* Takes the micro-batches of a batch, none of whose targets is ignored. Gives the loss before the
 * update, and does not wait for the device. In a graph, every batch has the same shapes. */
gt_tensor trainer_step(trainer *t, const gpt_batch *batches);

/* The loss alone, with no dropout. */
gt_tensor trainer_evaluate(const trainer *t, const gpt_batch *batches);

#endif
