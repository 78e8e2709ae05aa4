/* A training step and an evaluation step. Each gives a score: an f32 [2] of the batch's mean loss
 * and the number of its images whose best class is the right one. */
#ifndef EXAMPLES_RESNET_TRAINER_H
#define EXAMPLES_RESNET_TRAINER_H

#include "examples/resnet/flags.h"
#include "examples/resnet/model.h"

enum { SCORE_LOSS, SCORE_CORRECT };

/* It must not be moved after its first step. */
typedef struct trainer {
  const resnet *net;
  const flags *flags;
  gt_scaler *scaler;
  gt_optimizer *optimizer;
  gt_graph *graph;
  gt_tensor images, labels; /* the graph's inputs */
} trainer;

trainer trainer_create(const resnet *net, const flags *f);
void trainer_destroy(trainer *t);
/* With --graph, batches that are smaller than --batch still run eagerly. */
gt_tensor trainer_step(trainer *t, gt_image_batch batch);

/* The logits, under the autocast that the flags ask for. */
gt_tensor run_network(const resnet *net, const flags *f, gt_tensor images, bool training);
gt_tensor evaluate_batch(const resnet *net, const flags *f, gt_image_batch batch);

#endif
