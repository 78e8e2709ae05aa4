/* Where logits came from. A cross entropy of the latest linear layer's result can be worked out
 * from that layer's inputs, a few rows at a time, and the logits then stay pending for ever. The
 * result, and what is made of it by reshaping rows, slicing rows and widening, refer to this
 * record. Like a shared conversion, it follows from the program's calls alone. */
#ifndef ENGINE_ORIGIN_H
#define ENGINE_ORIGIN_H

#include "engine/tensor.h"

enum { ORIGIN_INPUTS = 3 };

typedef struct origin {
  int references;
  void (*release)(struct origin *step); /* for the tensor that refers to it, when that is freed */
  struct origin *before; /* the step before this one; NULL for the layer's own result */
  int depth;
  gt_shape shape;
  int64_t slice_dim, slice_start; /* the dimension is -1 if the step is not a slice */
  uint64_t writes;                /* of the tensor, when it was made */

  /* For the layer: its inputs, and those as its kernel takes them. A later layer empties these. */
  tensor *inputs[ORIGIN_INPUTS];
  global used[ORIGIN_INPUTS];
  uint64_t input_writes[ORIGIN_INPUTS];
  const void *region;
  bool was_recorded;
} origin;

/* `region` tells apart the calls of gt_recompute, and `recording` is the tape's setting. */
void origin_start(tensor *result, tensor *const *inputs, const global *const *used,
                  const void *region, bool recording);
/* For a result that has the rows of `source`, or with a `slice_dim` some of them, and its classes.
 */
void origin_pass_on(tensor *result, const tensor *source, int64_t slice_dim, int64_t slice_start,
                    bool recording);
/* The layer that a tensor's value can still be had from, or NULL. */
const origin *origin_layer_of(const tensor *t, const void *region, bool recording);

/* Empties the record of the latest layer that is local as this placement is, or of both. */
void origin_forget(gt_placement placement);
void origins_forget(void);

#endif
