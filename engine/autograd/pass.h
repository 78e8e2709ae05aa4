/* One backward pass. gradients.c starts it, order.c finds its nodes, and backward.c runs them. */
#ifndef ENGINE_AUTOGRAD_PASS_H
#define ENGINE_AUTOGRAD_PASS_H

#include "engine/autograd/postponed.h"

/* A leaf of the pass around this one, with what that had counted. */
typedef struct outer_leaf {
  tensor *leaf;
  leaf_progress progress;
} outer_leaf;

typedef struct backward_pass {
  uint64_t id;
  bool is_selective; /* it adds to no leaf, and runs only what leads to its own hooks */
  bool keep_graph;
  bool is_final;
  bool overlaps;    /* it has met a node that the pass around it has yet to finish */
  postponed *later; /* if this is the first of two parts */
  LIST(node *) order;
  LIST(outer_leaf) outer_leaves;
} backward_pass;

/* Where the gradient of a node's input goes in the pass that is running it. */
static inline const edge *edge_in_use(const node *n, int input) {
  static const edge NOWHERE;
  return n->unused_inputs & INPUT(input) ? &NOWHERE : &n->edges[input];
}

/* Counts one use of what the edge leads to. */
void pass_reach(backward_pass *pass, edge *to);
/* Finds all that the reached nodes depend on, and puts users before what they use. */
void pass_order(backward_pass *pass);
/* Whether a gradient is to be sent along the edge. */
bool pass_needs(const backward_pass *pass, const edge *to);
/* Gives the leaves back to the pass around this one. */
void pass_end(backward_pass *pass);

/* It takes over the seeds that it uses, and sets those to NULL. A leaf needs none. */
bool pass_run(backward_pass *pass, const edge *roots, tensor **seeds, int count);

#endif
