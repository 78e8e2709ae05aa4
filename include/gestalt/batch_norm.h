/* Batch norm, with the residual add and the ReLU that often follow it, and the other norms of
 * images. */
#ifndef GESTALT_BATCH_NORM_H
#define GESTALT_BATCH_NORM_H

#include "gestalt/model.h"

GT_BEGIN_DECLS

/* Each is [C], and may be GT_NONE. The running statistics go together, and get no gradient. */
typedef struct gt_batch_norm_layer {
  gt_tensor weight, bias, running_mean, running_variance;
} gt_batch_norm_layer;

/* Declares the parameters NAME.weight (ones) and NAME.bias (zeros), and the buffers
 * NAME.running_mean (zeros) and NAME.running_var (ones). */
gt_batch_norm_layer gt_model_batch_norm(gt_model *model, int64_t channels, const char *name, ...)
    GT_PRINTF(3, 4);

typedef struct gt_batch_norm_options {
  size_t size;
  bool evaluate; /* use the running statistics, if there are any, and leave them as they are */
  /* Each shard of the batch uses statistics of its own, as under PyTorch's DDP, so the result
   * depends on the layout. The running statistics move towards the shards' average. Make them P
   * with gt_model_place, and nothing is sent until they are read. */
  bool per_shard;
  gt_activation activation; /* none or ReLU, applied last */
  gt_tensor residual;       /* added before the activation; it has the shape of x */
  double epsilon;           /* 1e-5 */
  double momentum;          /* 0.1: the new batch's share in the running statistics */
} gt_batch_norm_options;

/* Normalises each channel of x [N, C, ...] by its mean and variance over the whole batch, and
 * moves the running statistics towards that mean and the unbiased variance. The result has the
 * dtype of x. A split batch costs one small collective forward and one backward.
 * @op keep @python functional.batch_norm */
gt_tensor gt_batch_norm(gt_tensor x, gt_batch_norm_layer layer,
                        const gt_batch_norm_options *options);

/* Gives each of `groups` runs of channels, in each image of `x` [N, C, ...], mean 0 and variance 1,
 * and applies `weight` and `bias`, which are [C] or GT_NONE. The result has the dtype of `x`.
 * @op keep @python functional.group_norm(input, num_groups, weight=None, bias=None, eps=1e-5) */
gt_tensor gt_group_norm(gt_tensor x, int64_t groups, gt_tensor weight, gt_tensor bias,
                        double epsilon);

typedef struct gt_instance_norm_options {
  size_t size;
  bool evaluate;   /* use the running statistics, if there are any, and leave them as they are */
  double epsilon;  /* 1e-5 */
  double momentum; /* 0.1 */
} gt_instance_norm_options;

/* gt_group_norm with a group for each channel. Running statistics move towards the images' average.
 * @op keep @python functional.instance_norm */
gt_tensor gt_instance_norm(gt_tensor x, gt_batch_norm_layer layer,
                           const gt_instance_norm_options *options);

/* `x` over `(k + alpha * m) ** beta`, where m is the mean square of `size` neighbouring channels.
 * @op keep @python functional.local_response_norm(input, size, alpha=1e-4, beta=0.75, k=1.0) */
gt_tensor gt_local_response_norm(gt_tensor x, int64_t size, double alpha, double beta, double k);

GT_END_DECLS
#endif
