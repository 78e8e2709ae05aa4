/* Micro-batches and pipeline stages. */
#ifndef GESTALT_PIPELINE_H
#define GESTALT_PIPELINE_H

#include "gestalt/optimizer.h"

GT_BEGIN_DECLS

/* One stage's forward pass on one micro-batch, in a scope of its own. Every rank calls it for every
 * stage, as it would any code on global tensors. `input` is what the stage before gave, moved to
 * this stage's placement, and GT_NONE for stage 0. It keeps its splits if both meshes have as many
 * axes, and is otherwise B. The last stage gives the micro-batch's mean loss. */
typedef gt_tensor (*gt_stage_function)(int stage, int micro_batch, gt_tensor input, void *context);

#define GT_MAX_STAGE_TENSORS 8

/* The same, for stages that pass on several tensors. Each list has GT_MAX_STAGE_TENSORS places,
 * with GT_NONE in those that are not used. The last stage's loss is its first output. */
typedef struct gt_stage_call {
  int stage, micro_batch;
  const gt_tensor *in;
  gt_tensor *out;
  void *context;
} gt_stage_call;

/* The order of the passes, which changes no result. With p placements and m >= p micro-batches, and
 * a backward pass twice as long as a forward one: */
typedef enum gt_schedule {
  /* One forward, one backward. A stage idles for the time of p - 1 micro-batches, and stage s holds
   * the activations of at most p - s. */
  GT_SCHEDULE_1F1B = 0,
  /* The list of placements repeats v times, as in a, b, a, b. That divides the idle time by v. */
  GT_SCHEDULE_INTERLEAVED = 1,
  /* The gradients of the products' weights wait, as far as memory allows, and fill up to two thirds
   * of the idle time. No stage holds more than the first does. Placements that repeat are
   * interleaved too. */
  GT_SCHEDULE_ZERO_BUBBLE = 2,
} gt_schedule;

typedef struct gt_pipeline_options {
  size_t size;
  gt_stage_function forward;
  void *context;
  int stages;                     /* 1, which only accumulates gradients over the micro-batches */
  int micro_batches;              /* 1 */
  const gt_placement *placements; /* one for each stage; needed if there are several */
  /* [micro_batches], on the loss's placement: how many targets each loss is the mean of. By default
   * they weigh the same. */
  gt_tensor target_counts;
  gt_scaler *scaler;
  bool (*forward_several)(const gt_stage_call *call); /* in place of `forward`; false if it fails */
  gt_schedule schedule;
} gt_pipeline_options;

/* Runs every micro-batch forward, and backward unless gradients are off, and gives the mean loss
 * over all the targets. Each gradient is reduced once, at the end, unless ZeRO scatters it. Random
 * values depend on the number of micro-batches, but not on the stages or the schedule.
 * @python gestalt.pipeline_step */
gt_tensor gt_pipeline_step(const gt_pipeline_options *options);

GT_END_DECLS
#endif
