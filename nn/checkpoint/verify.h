/* Checking stored tensors against their checksums, before any of them is loaded. */
#ifndef NN_CHECKPOINT_VERIFY_H
#define NN_CHECKPOINT_VERIFY_H

#include "nn/checkpoint/weights.h"

/* A stored tensor, or NULL, and the ranks that are to load it. */
typedef struct wanted_tensor {
  const stored_tensor *stored;
  gt_placement placement;
} wanted_tensor;

/* Does this rank's share, without communicating. Between them, the ranks read each block of a
 * global tensor once. A local tensor may be wanted by one rank alone, so that rank reads it all. */
void verify_share(const gt_weights *weights, const wanted_tensor *wanted, int count, problem *p);

#endif
