/* The ops that batch norm is made of (batch_norm_steps.c), for gt_batch_norm (batch_norm.c). */
#ifndef OPS_LAYER_BATCH_NORM_H
#define OPS_LAYER_BATCH_NORM_H

#include "kernels/batch_norm.h"
#include "ops/common.h"

/* BATCH_NORM's inputs. x is split along N and C at most, the residual has its layout, and vectors
 * have layout_along C. The moments are those of BATCH_MOMENTS, gathered. */
enum { X, RESIDUAL, WEIGHT, BIAS, MEAN, VARIANCE, GATHERED_MOMENTS, BATCH_NORM_INPUTS };

typedef enum statistics_source { FROM_SHARD, FROM_BATCH, FROM_RUNNING } statistics_source;

typedef struct batch_normalization {
  int64_t keeps_mask; /* the plan depends on nothing else */
  statistics_source source;
  bool relu;
  double epsilon, momentum;
  /* This rank's parts of the running statistics, which the kernel updates, or NULL. With
   * FROM_SHARD they are partial sums over the shards of the batch. */
  const array *running_mean, *running_variance;
} batch_normalization;

/* BATCH_MOMENTS gives [shards of the batch, MOMENTS, C]. */
extern const op BATCH_MOMENTS, BATCH_NORM;

#endif
