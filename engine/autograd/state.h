/* What automatic differentiation keeps in each tensor. */
#ifndef ENGINE_AUTOGRAD_STATE_H
#define ENGINE_AUTOGRAD_STATE_H

#include <stdbool.h>

typedef struct autograd_state {
  struct node *node; /* the record of the op that made the tensor, if that op was recorded */
  int output;        /* which of the node's outputs the tensor is */
  bool is_leaf;      /* it needs a gradient, and no node made it */

  /* A tensor that a node refers to must never get a node of its own, since that could refer back to
   * the first, and then neither would be freed. These two mark such tensors. */
  bool is_gradient;    /* it is a leaf's gradient */
  int tape_references; /* the nodes and recomputed regions that hold it */

  bool is_superseded; /* it was a leaf's gradient, until a backward pass added to that */

  struct tensor *gradient; /* a leaf's gradient, or NULL */
  int uses_left;           /* how many nodes of this backward pass have yet to add to that */
} autograd_state;

#endif
