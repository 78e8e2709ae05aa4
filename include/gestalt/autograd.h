/* Gradients. */
#ifndef GESTALT_AUTOGRAD_H
#define GESTALT_AUTOGRAD_H

#include "gestalt/tensor.h"

GT_BEGIN_DECLS

/* A leaf that needs a gradient, with the value of the float tensor `t`. The layout solver leaves a
 * split parameter where it is, and autocast casts it once until it next changes.
 * @python nn.Parameter */
gt_tensor gt_parameter(gt_tensor t);
/* Makes a leaf need a gradient, or freezes it, even for ops already recorded. It must be neither a
 * view nor the result of an op that was recorded.
 * @python Tensor.requires_grad_ */
bool gt_set_requires_grad(gt_tensor t, bool on);
/* Local.
 * @python Tensor.requires_grad */
bool gt_requires_grad(gt_tensor t);
/* Local. Whether no recorded op made it, so that it keeps its own gradient if it needs one.
 * @python Tensor.is_leaf */
bool gt_is_leaf(gt_tensor t);
/* A view of `t` that needs no gradient.
 * @op keep @python Tensor.detach(input) */
gt_tensor gt_detach(gt_tensor t);

/* Local. Switches the recording of ops on or off, and gives the setting before. On at first.
 * @python gestalt.set_grad_enabled */
bool gt_set_grad_enabled(bool on);

typedef struct gt_backward_options {
  size_t size;
  gt_tensor gradient; /* of the tensor's shape; needed unless it has one element */
  bool keep_graph;    /* keeps the saved tensors, for another backward pass */
  bool more_follow;   /* another pass will add to the gradients, so partial sums are not reduced */
} gt_backward_options;

/* Adds to the gradient of every leaf that `t` depends on, and frees the tape as it goes. Partial
 * sums are reduced in buckets while the pass goes on.
 * @python Tensor.backward */
bool gt_backward(gt_tensor t);
bool gt_backward_with(gt_tensor t, const gt_backward_options *options);

/* A leaf's gradient, in the leaf's layout with B for P. GT_NONE if it has none. A write to it
 * changes what the optimiser sees, and is never recorded. Under ZeRO 1 and 2, reading it gathers
 * it, and keeps it whole until the next pass or step.
 * @python Tensor.grad */
gt_tensor gt_grad(gt_tensor leaf);
/* Drops a leaf's gradient.
 * @python nn.Module.zero_grad */
bool gt_zero_grad(gt_tensor leaf);

/* Gives the handle that function(inputs, context) gives, but keeps nothing that it saves for
 * backward: the backward pass calls it again, with the same random numbers and autocast state. The
 * function must do the same each time: `context` and every tensor that it reads must last,
 * unchanged, until then. */
typedef gt_tensor (*gt_function)(const gt_tensor *inputs, void *context);
gt_tensor gt_recompute(gt_function function, const gt_tensor *inputs, int count, void *context);

GT_END_DECLS
#endif
