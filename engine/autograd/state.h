/* What automatic differentiation keeps in each tensor. */
#ifndef ENGINE_AUTOGRAD_STATE_H
#define ENGINE_AUTOGRAD_STATE_H

#include <stdbool.h>
#include <stdint.h>

/* How far a backward pass has come with a leaf. */
typedef struct leaf_progress {
  uint64_t pass;
  int uses_left;           /* how many nodes have yet to send it a gradient */
  struct tensor *incoming; /* if it has hooks, the sum of what they have sent */
} leaf_progress;

typedef struct autograd_state {
  struct node *node; /* the record of the op that made the tensor, if that op was recorded */
  int output;        /* which of the node's outputs the tensor is */
  bool is_leaf;      /* it needs a gradient, and no node made it */

  /* A tensor that a node refers to must never get a node of its own, since that could refer back to
   * the first, and then neither would be freed. These two mark such tensors. */
  bool is_gradient;    /* it is a leaf's gradient */
  int tape_references; /* the nodes and recomputed regions that hold it */

  bool is_superseded; /* it was a leaf's gradient, until a backward pass added to that */

  struct tensor *gradient; /* of a leaf, or of a tensor that retains it; or NULL */
  leaf_progress progress;
  struct hook *hooks; /* of a leaf */

  bool retains_gradient; /* gt_retain_grad was called */
  struct hook *keeper;   /* the hook on its node that collects the gradient */
  /* The calls that may have read its elements (region.h). One that only hands it on to another
   * takes its own count back. */
  uint64_t readings;
} autograd_state;

#endif
