/* A node of the tape: one recorded op, with what its gradient needs and nothing else. */
#ifndef ENGINE_AUTOGRAD_NODE_H
#define ENGINE_AUTOGRAD_NODE_H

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
  uint64_t pass;     /* the backward pass that has yet to finish with it, or 0 */
  int users_left;    /* while that pass puts its nodes in order */
  unsigned unused_inputs; /* INPUT bits of the edges that this pass leaves out */
  bool is_needed;         /* whether this pass wants the gradient of any input */
  bool spent;             /* a backward pass has freed what it saved */
  struct node *next_dying;
  struct hook *hooks;

  struct region *region; /* if what it saved is to be recomputed */
  int region_slot;       /* its index among that region's nodes */

  edge edges[MOST_INPUTS];
  tensor *saved[MOST_SAVED];        /* inputs, then outputs; views, so that a write is noticed */
  gt_dtype regathered[MOST_INPUTS]; /* if what is saved is a shard: the dtype that it was used in */
  tensor *gradients[MOST_OUTPUTS];  /* while a backward pass gathers them */
  tensor *addend;                   /* a term of the first of those, left for the op to add */
  tensor_record inputs[MOST_INPUTS], outputs[MOST_OUTPUTS];
  alignas(max_align_t) char attributes[MOST_ATTRIBUTE_BYTES];
} node;

static inline bool node_is_elementwise(const node *n) {
  return n->op->describe && n->op->keeps_order;
}

/* A reference that a node or a recomputed region keeps. The second accepts NULL. */
tensor *tape_retain(tensor *t);
void tape_release(tensor *t);

/* Zeroed, with one reference and the next sequence number. */
node *node_create(const op *definition);
/* Gives a saved tensor its value, or with NULL takes it away. */
void saved_set(tensor *saved, const global *value);
bool node_has_saved(const node *n);
void node_drop_saved(node *n);
/* After a tensor's node has changed, makes gt_retain_grad watch the new one. */
void tensor_move_keeper(tensor *t);
/* Accepts NULL. */
void node_release(node *n);

#endif
