/* A dry run of a few layers of a transformer, on the ranks of one pipeline stage. */
#ifndef NN_PLANNING_PROBE_H
#define NN_PLANNING_PROBE_H

#include "gestalt/planning.h"

typedef struct training_job {
  gt_transformer model;
  gt_planning_options options;
} training_job;

/* Each grows in a straight line with the layers. A peak would not, but for being one phase's. */
typedef enum figure {
  FORWARD_SECONDS, /* of one micro-batch */
  BACKWARD_SECONDS,
  FINAL_BACKWARD_SECONDS, /* which also reduces the gradients */
  REDUCTION_SECONDS,      /* of those reductions, if nothing hides them */
  PASSES_COMPUTE_SECONDS, /* a part of the first two, as is the next */
  PASSES_HOST_SECONDS,
  UPDATE_SECONDS,
  UPDATE_COMPUTE_SECONDS,
  KEPT_BYTES,   /* from a forward pass for its backward pass */
  PEAK_AT_TURN, /* until the last layer has its gradients */
  PEAK_AFTER_TURN,
  PEAK_IN_UPDATE,
  FIGURES,
} figure;

typedef struct figures {
  double of[FIGURES];
} figures;

typedef enum model_ends { NO_ENDS = 0, EMBEDDING = 1, HEAD = 2, BOTH_ENDS = 3 } model_ends;

/* Those of one micro-batch, over all data-parallel ranks. */
int64_t micro_batch_rows(const training_job *job, const gt_parallelism *layout);

/* It takes two layers at least. Errors are left for the caller to find with gt_error. */
figures probe_layers(const training_job *job, const gt_parallelism *layout, int layers,
                     model_ends ends);
/* The same for only the passes of one micro-batch that others follow, with no ends. */
figures probe_passes(const training_job *job, const gt_parallelism *layout, int layers);
/* Sends a micro-batch's residual stream to another stage, and gives the seconds. */
double probe_boundary(const training_job *job, const gt_parallelism *layout, double *bytes);
/* The seconds that ZeRO takes to gather each byte of a large parameter. */
double probe_sharding(const training_job *job, const gt_parallelism *layout);

#endif
