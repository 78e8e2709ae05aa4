/* The tape: a node for each recorded op, holding what its gradient needs and nothing else. */
#ifndef ENGINE_TAPE_H
#define ENGINE_TAPE_H

#include "engine/op.h"

#include <stdalign.h>

/* Where an input's gradient goes: to another node's output, to a leaf, or nowhere. */
typedef struct edge {
  struct node *node;
  int output;
  tensor *leaf;
} edge;

enum { MOST_SAVED = MOST_INPUTS + MOST_OUTPUTS };

typedef struct node {
  const op *op;
  int references;
  uint64_t sequence; /* grows with every node, so it orders the backward pass on all ranks alike */
  uint64_t visited;  /* the last backward pass that reached it */
  bool spent;        /* a backward pass has freed what it saved */
  struct node *next_dying;

  struct region
      *region; /* if what it saved is to be recomputed; `region_slot` is its place there */
  int region_slot;

  edge edges[MOST_INPUTS];
  tensor *saved[MOST_SAVED];        /* inputs, then outputs; views, so that a write is noticed */
  gt_dtype regathered[MOST_INPUTS]; /* if what is saved is a shard: the dtype that it was used in */
  tensor *gradients[MOST_OUTPUTS];  /* while a backward pass gathers them */
  tensor *addend;                   /* a term of the first of those, left for the op to add */
  tensor_record inputs[MOST_INPUTS], outputs[MOST_OUTPUTS];
  alignas(max_align_t) char attributes[MOST_ATTRIBUTE_BYTES];
} node;

extern bool tape_recording, backward_under_way;

/* Whether a call of this op on these inputs is to be recorded. */
bool tape_wants(const op *definition, tensor *const *inputs);
/* `used` has the inputs as the kernel took them, and NULL means as they are. There are MOST_OUTPUTS
 * outputs, some of them NULL. */
void tape_record(const op *definition, const void *attributes, tensor *const *inputs,
                 const global *const *used, tensor *const *outputs);
/* For an op of one input and one output that is not on the op path. Gives the output's handle. */
gt_tensor tape_record_unary(const op *definition, const void *attributes, tensor *input,
                            tensor *output);

/* A reference that a node or a recomputed region keeps. The second accepts NULL. */
tensor *tape_retain(tensor *t);
void tape_release(tensor *t);

void node_drop_saved(node *n);
/* Accepts NULL. */
void node_release(node *n);

#endif
