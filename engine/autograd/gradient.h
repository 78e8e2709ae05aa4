/* Adding up gradients (gradient.c), and the gradients of leaves (leaf_gradient.c). */
#ifndef ENGINE_AUTOGRAD_GRADIENT_H
#define ENGINE_AUTOGRAD_GRADIENT_H

#include "engine/autograd/tape.h"

/* The layout that a tensor's gradient ends in: its own, with B for P. */
static inline gt_layout gradient_layout(const gt_layout *layout) {
  return layout_replace(*layout, GT_P, GT_B);
}

/* Raises an error unless it is a float tensor of this shape, on this placement. */
bool gradient_fits(const char *caller, const tensor *t, const gt_shape *shape,
                   gt_placement placement);

/* Makes *t a tensor that only the caller refers to, so that its value may be replaced. */
global *gradient_unshare(tensor **t);
/* Whether it has this dtype and nothing else can see it, so that a term may be added in place. */
bool gradient_is_overwritable(const tensor *t, gt_dtype dtype);

/* Adds `term` to *sum, which may be NULL, and takes over the reference to `term`. Partial sums are
 * added as they are, so that they are reduced once. `owner` is the tensor that the gradient is of.
 */
bool gradient_add(tensor **sum, tensor *term, const tensor_record *owner, const char *op_name);

/* Gives *gradient its owner's layout, and `dtype`. A parameter's stays P where it is B. */
bool gradient_settle(tensor **gradient, const tensor_record *owner, gt_dtype dtype,
                     const char *op_name);

/* As gradient_add. A leaf's gradient has the leaf's dtype, and memory of its own. */
bool leaf_add_gradient(tensor *leaf, tensor *term, const char *op_name);
/* Where that adds. */
tensor **leaf_gradient_so_far(tensor *leaf);
/* After a leaf's last use in a backward pass. A split gradient starts to be scattered, and after a
 * `final` pass any other starts to be reduced, or under ZeRO 1 scattered. reductions_finish must
 * follow. */
bool leaf_reduce_gradient(tensor *leaf, bool final);
bool reductions_finish(void);
/* Sets *gradient to the leaf's finished gradient, which the leaf still owns, or to NULL. It has
 * tensor_gradient_layout. */
bool leaf_gradient(const char *caller, tensor *leaf, tensor **gradient);
void leaf_drop_gradient(tensor *leaf);

#endif
