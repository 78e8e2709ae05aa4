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
/* One pass from several tensors. `gradients` has one for each, or GT_NONE, or is NULL.
 * @python autograd.backward */
bool gt_backward_all(const gt_tensor *roots, const gt_tensor *gradients, int count,
                     const gt_backward_options *options);

typedef struct gt_gradients_options {
  size_t size;
  const gt_tensor *output_gradients; /* one for each output, or GT_NONE for one of one element */
  bool keep_graph;
} gt_gradients_options;

/* Sets `gradients` to those of the outputs with respect to the inputs, or GT_NONE for an input that
 * they do not depend on. No leaf's gradient changes, and only the ops in between are run.
 * @python autograd.grad */
bool gt_gradients(const gt_tensor *outputs, int output_count, const gt_tensor *inputs, int count,
                  gt_tensor *gradients, const gt_gradients_options *options);

/* A leaf's gradient, in the leaf's layout with B for P. GT_NONE if it has none. A write to it
 * changes what the optimiser sees, and is never recorded. Under ZeRO 1 and 2, reading it gathers
 * it, and keeps it whole until the next pass or step.
 * @python Tensor.grad */
gt_tensor gt_grad(gt_tensor leaf);
/* Drops a leaf's gradient.
 * @python nn.Module.zero_grad */
bool gt_zero_grad(gt_tensor leaf);
/* Replaces a leaf's gradient with a copy of `gradient`. No hook is called. */
bool gt_set_grad(gt_tensor leaf, gt_tensor gradient);
/* Makes the result of an op keep its gradient, for gt_grad, as a leaf does.
 * @python Tensor.retain_grad */
bool gt_retain_grad(gt_tensor t);

/* Is given a gradient in its tensor's dtype and layout, with B for P, and may write to it. Gives a
 * gradient to use in its place, or GT_NONE. It runs in a scope of its own, with gradients off. */
typedef gt_tensor (*gt_hook)(gt_tensor gradient, void *context);

typedef struct gt_hook_options {
  size_t size;
  void *context;
  void (*release)(void *context); /* called when the hook is removed, or can never run again */
} gt_hook_options;

/* Has each backward pass call `function` once, when the gradient of `t` is complete, and for a leaf
 * before it is added to the earlier ones. For a global tensor, every rank adds the same hooks.
 * Gives a number for gt_remove_hook, or 0 if it fails.
 * @python Tensor.register_hook */
uint64_t gt_add_hook(gt_tensor t, gt_hook function, const gt_hook_options *options);
/* Local. It does nothing if the hook has already gone. */
void gt_remove_hook(uint64_t id);

#define GT_MAX_FUNCTION_INPUTS 12
#define GT_MAX_FUNCTION_OUTPUTS 4
#define GT_MAX_FUNCTION_SAVED 16

/* What a program's own gradient is given. It is written with ops, inside a scope of its own. */
typedef struct gt_backward_call {
  const gt_tensor *saved;
  const gt_tensor *out_gradient; /* GT_NONE for an output that nothing used */
  const bool *needed;            /* for each input */
  gt_tensor *in_gradient;        /* to be set where needed, with the input's shape; unset is zero */
  void *context;
} gt_backward_call;

typedef struct gt_attach_gradient_options {
  size_t size;
  const gt_tensor *inputs;
  int input_count;
  const gt_tensor *saved; /* kept for `backward`, which fails if one has been written by then */
  int saved_count;
  void (*backward)(const gt_backward_call *call);
  void *context;
  void (*release)(
      void *context); /* called when `backward` can never run again, unless this fails */
} gt_attach_gradient_options;

/* Sets `outputs` to new tensors with the given values, and records them as one op of the inputs,
 * whose gradient is `backward`. Compute the values with gradients off. Any tensor may be GT_NONE.
 * @python autograd.Function */
bool gt_attach_gradient(const gt_tensor *values, int count, gt_tensor *outputs,
                        const gt_attach_gradient_options *options);

/* Gives the handle that function(inputs, context) gives, but keeps nothing that it saves for
 * backward: the backward pass calls it again, with the same random numbers and autocast state. The
 * function must do the same each time: `context` and every tensor that it reads must last,
 * unchanged, until then. */
typedef gt_tensor (*gt_function)(const gt_tensor *inputs, void *context);
gt_tensor gt_recompute(gt_function function, const gt_tensor *inputs, int count, void *context);

typedef struct gt_recompute_options {
  size_t size;
  void *context;
  void (*release)(void *context); /* called when the function can never run again */
  /* Keeps the results of matrix products, convolutions and attention, so that only the cheap ops
   * between them run twice. */
  bool keep_products;
} gt_recompute_options;

/* The same, with options.
 * @python gestalt.recompute */
gt_tensor gt_recompute_with(gt_function function, const gt_tensor *inputs, int count,
                            const gt_recompute_options *options);

GT_END_DECLS
#endif
