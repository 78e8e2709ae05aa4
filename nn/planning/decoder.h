/* Some layers of a transformer, written the plain way, in a given layout and with no values. */
#ifndef NN_PLANNING_DECODER_H
#define NN_PLANNING_DECODER_H

#include "gestalt.h"
#include "nn/planning/probe.h"

enum { DECODER_MOST_LAYERS = 3, BLOCK_LAYERS = 10 };

typedef struct decoder decoder;

typedef struct decoder_block {
  const decoder *owner;
  gt_layer norm1, q, k, v, proj, norm2, router, gate, up, down;
} decoder_block;

struct decoder {
  const training_job *job;
  const gt_parallelism *layout;
  gt_placement mesh;
  model_ends ends;
  int layers;
  gt_tensor tokens, head;
  gt_layer norm;
  decoder_block blocks[DECODER_MOST_LAYERS];
  gt_tensor parameters[2 * BLOCK_LAYERS * (DECODER_MOST_LAYERS + 1)];
  int parameter_count;
  gt_hook at_turn; /* is given the gradient of the last layer's input */
  void *context;
};

/* Takes the job, layout, ends and layers. The tensors belong to the present scope. */
void decoder_build(decoder *d);

/* Zeros in the place of a micro-batch's residual stream, on a stage of the pipeline. */
gt_tensor decoder_stream(const training_job *job, const gt_parallelism *layout, int stage);

/* Gives the loss, or with no head the residual stream. */
gt_tensor decoder_forward(decoder *d);

#endif
