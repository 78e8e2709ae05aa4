/* Micro-batches and pipeline stages, on a one-forward-one-backward schedule. */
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
} gt_pipeline_options;

/* Runs every micro-batch forward, and backward unless gradients are off, and gives the mean loss
 * over all the targets. Each gradient is reduced once, at the end, unless ZeRO scatters it. A step
 * of p stages and m micro-batches takes 2 (m + p - 1) ticks, and stage s holds the activations of
 * at most p - s micro-batches. Random values depend on m, but not on p.
 * @python gestalt.pipeline_step */
gt_tensor gt_pipeline_step(const gt_pipeline_options *options);

GT_END_DECLS
#endif
