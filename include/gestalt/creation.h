/* Making tensors, moving them, and writing into them. */
#ifndef GESTALT_CREATION_H
#define GESTALT_CREATION_H

#include "gestalt/tensor.h"

GT_BEGIN_DECLS

/* GT_DTYPE_DEFAULT means f32, but i64 for gt_randint. None of these communicates, except that
 * the first global draw after gt_manual_seed fetches rank 0's seed. */
gt_tensor gt_zeros(gt_shape shape, gt_dtype dtype, gt_layout layout);
gt_tensor gt_ones(gt_shape shape, gt_dtype dtype, gt_layout layout);
/* Every element is `value`.
 * @op keep @python gestalt.full */
gt_tensor gt_full(gt_shape shape, double value, gt_dtype dtype, gt_layout layout);
/* start, start + step and so on, up to but not including `end`.
 * @op keep @python gestalt.arange */
gt_tensor gt_arange(double start, double end, double step, gt_dtype dtype, gt_layout layout);
/* `steps` evenly spaced values from `start` to `end`, both included. For an integer dtype, those
 * two are truncated first.
 * @python gestalt.linspace */
gt_tensor gt_linspace(double start, double end, int64_t steps, gt_dtype dtype, gt_layout layout);
/* `base` to the power of each value of gt_linspace.
 * @python gestalt.logspace */
gt_tensor gt_logspace(double start, double end, int64_t steps, double base, gt_dtype dtype,
                      gt_layout layout);
/* A matrix with ones on its main diagonal, and zeros elsewhere.
 * @python gestalt.eye */
gt_tensor gt_eye(int64_t rows, int64_t columns, gt_dtype dtype, gt_layout layout);

/* A random value depends only on the seed, the call's position in the program and the element's
 * index in the whole tensor. Local tensors draw from a stream of their own on each rank. */

/* Uniform in [0, 1).
 * @op keep @python gestalt.rand */
gt_tensor gt_rand(gt_shape shape, gt_dtype dtype, gt_layout layout);
/* Normal, with mean 0 and variance 1.
 * @op keep @python gestalt.randn */
gt_tensor gt_randn(gt_shape shape, gt_dtype dtype, gt_layout layout);
/* Whole numbers in [low, high).
 * @op keep @python gestalt.randint */
gt_tensor gt_randint(int64_t low, int64_t high, gt_shape shape, gt_dtype dtype, gt_layout layout);

/* Every rank gives the same whole tensor, in row-major order, and copies its own shard of it.
 * If the copies along a B axis differ, the job ends when those ranks next meet.
 * @python gestalt.tensor */
gt_tensor gt_from_host(const void *data, gt_shape shape, gt_dtype dtype, gt_layout layout);

/* The rest are differentiable. */

/* Gives a global tensor any other placement and layout.
 *
 * From a local tensor it makes a global one: B takes the first rank's data, S joins the parts in
 * mesh order and evens out their lengths, and P sums them. A rank outside the placement passes any
 * local tensor. This form always communicates, to agree on the shape.
 * @op keep @python Tensor.to_global */
gt_tensor gt_to_global(gt_tensor t, gt_layout layout);
/* As gt_to_global, but a local tensor is the whole value, which the placement's first rank gives.
 * No other rank holds more than its shard. Of a meta tensor, each rank makes its own.
 * @python gestalt.parallelize */
gt_tensor gt_distribute(gt_tensor t, gt_layout layout);

typedef struct gt_to_local_options {
  size_t size;
  /* What the ranks' gradients of their parts make together. It is the tensor's own layout, with B
   * or P wherever that has either: P to sum them, or B to take them as equal, with no check. */
  gt_layout gradient_layout;
} gt_to_local_options;

/* This rank's part, as a local tensor: empty outside the placement. It does not communicate, but a
 * backward pass through it does, so then every rank must make one. Its gradient is taken as the
 * same part of the whole gradient: for B and P, as the whole. There it is an error if the ranks'
 * gradients differ beyond rounding.
 * @op keep @python Tensor.to_local */
gt_tensor gt_to_local(gt_tensor t);
gt_tensor gt_to_local_with(gt_tensor t, const gt_to_local_options *options);

/* A global tensor as it is, except that backward boxes its gradient to `layout`, which has the same
 * placement, before passing it on. That changes what is sent, and no result.
 * @op keep */
gt_tensor gt_box_gradient(gt_tensor t, gt_layout layout);

/* The same ranks and layout, on another device type.
 * @op keep @python Tensor.to */
gt_tensor gt_to_device(gt_tensor t, gt_device device);

/* Copies `source` into the region of `base` that begins at `start` (a position for each dimension,
 * or NULL for the origin) and has the source's shape. The source is converted to the base's dtype.
 * The base must not be a view, and its views become stale, unless they are live
 * (gt_set_live_views). A leaf that needs a gradient may be written only while gradients are off. A
 * frozen one that the tape still holds takes no source that needs a gradient.
 * @op keep @python Tensor.copy_ */
bool gt_write(gt_tensor base, const int64_t *start, gt_tensor source);
/* Gives `t` the values of `value`, which has its shape, as assigning to `t.data` does in PyTorch.
 * Nothing is recorded, so `t` keeps its history or its gradient, and also its dtype and layout. Its
 * live views keep the old values. If it is a view, it stops being one, and its base is left alone.
 * @python Tensor.data */
bool gt_set_data(gt_tensor t, gt_tensor value);

GT_END_DECLS
#endif
