/* Random samples, beyond those of creation.h. Their values are the same on every layout, and
 * they have no gradient. A bad probability is an error, which a GPU reports at the next read on
 * the host. */
#ifndef GESTALT_SAMPLING_H
#define GESTALT_SAMPLING_H

#include "gestalt/tensor.h"

GT_BEGIN_DECLS

/* 1 with each probability in `x`, and otherwise 0, in the dtype of `x`.
 * @op follow @python Tensor.bernoulli */
gt_tensor gt_bernoulli(gt_tensor x);
/* `samples` positions along the last dimension, as i64, drawn in proportion to the `weights`
 * there. Without `replacement`, none is drawn twice.
 * @op follow @python multinomial(input, num_samples, replacement=False) */
gt_tensor gt_multinomial(gt_tensor weights, int64_t samples, bool replacement);
/* The numbers below `length` in a random order. GT_DTYPE_DEFAULT means i64.
 * @python gestalt.randperm */
gt_tensor gt_randperm(int64_t length, gt_dtype dtype, gt_layout layout);

/* GT_DTYPE_DEFAULT means f32. None of these communicates. */

/* Waiting times for events that come at this `rate`.
 * @python Tensor.exponential_ */
gt_tensor gt_exponential(gt_shape shape, double rate, gt_dtype dtype, gt_layout layout);
/* The number of trials up to the first success, where each has this `probability`.
 * @python Tensor.geometric_ */
gt_tensor gt_geometric(gt_shape shape, double probability, gt_dtype dtype, gt_layout layout);
/* The Cauchy distribution, half of which lies within `spread` of `median`.
 * @python Tensor.cauchy_ */
gt_tensor gt_cauchy(gt_shape shape, double median, double spread, gt_dtype dtype, gt_layout layout);

GT_END_DECLS
#endif
