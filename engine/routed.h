/* An op's second plan, for mesh axes that split both its keys and the input that they index. It
 * sends rows to their keys' owners and back (sbp/routing.h), and computes with local tensors in
 * between. The solver takes it where it sends less. */
#ifndef ENGINE_ROUTED_H
#define ENGINE_ROUTED_H

#include "engine/op_plan.h"

/* The output that holds a routing for the gradient. The tape always saves it. */
enum { ROUTING_OUTPUT = MOST_OUTPUTS - 1, MOST_KEPT = 4 };

/* Every tensor here is local. An op's `routed` functions run on the placement's members alone, also
 * on those whose parts are empty, in a scope of their own with the tape and autocast off. */
typedef struct routed_call {
  const void *attributes;
  const struct row_routing *routing;
  bool is_recorded;
  gt_tensor in[MOST_INPUTS]; /* this rank's parts; for the gradient, those that the op saves */
  gt_tensor keys;            /* [rows, 1]: those that arrived, counted from this rank's first */
  gt_tensor out;             /* set by `forward`: the elements of the output's part, in any shape */
  gt_tensor kept[MOST_KEPT]; /* set by `forward`, and given to `backward` */

  /* For `backward`, as in op_backward. Each `din` has the elements of its input's part. */
  gt_tensor dout, existing[MOST_INPUTS], din[MOST_INPUTS];
  gt_shape in_shape[MOST_INPUTS]; /* of the parts */
  const bool *needs;
} routed_call;

typedef struct routed_form {
  int keys, owner; /* two inputs: the first holds indices into dimension 0 of the second */
  void (*forward)(routed_call *call);
  void (*backward)(routed_call *call);
  /* The ranks outside the placement must know this too. */
  gt_dtype (*gradient_dtype)(const op_backward *pass, int input);
} routed_form;

/* global_route and global_route_back, for local matrices. */
gt_tensor route_rows(const routed_call *call, gt_tensor rows, const char *name);
gt_tensor route_rows_back(const routed_call *call, gt_tensor rows, int64_t count, const char *name);

/* For the op path. Sets the first output, and the one that holds the routing. */
bool routed_run(const op_call *call, const op_plan *plan, const global *const *inputs,
                bool is_recorded, tensor **outputs);

static inline bool was_routed(const op_backward *pass) {
  return pass->op->routed && !handle_is_none(pass->out[ROUTING_OUTPUT]);
}

/* Takes the place of the op's `backward`. */
void routed_backward(op_backward *pass);

#endif
