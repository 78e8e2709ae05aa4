/* Pooling over the height and width of floats [N, C, H, W], as in PyTorch. */
#ifndef GESTALT_POOLING_H
#define GESTALT_POOLING_H

#include "gestalt/tensor.h"

GT_BEGIN_DECLS

/* Each pair is the height's, then the width's. */
typedef struct gt_pool_options {
  size_t size;
  int64_t stride[2];    /* the window's size */
  int64_t padding[2];   /* on each side: at most half of the window */
  int64_t dilation[2];  /* 1; for a maximum only */
  bool ceil_mode;       /* keep a last window that hangs over the edge */
  bool exclude_padding; /* an average divides by the number of real elements */
} gt_pool_options;

/* The window is `height` by `width`. NaN counts as the largest value, and the first of equal values
 * gets the gradient.
 * @op follow @python functional.max_pool2d */
gt_tensor gt_max_pool2d(gt_tensor x, int64_t height, int64_t width, const gt_pool_options *options);
/* The mean of each window of `height` by `width`.
 * @op follow @python functional.avg_pool2d */
gt_tensor gt_avg_pool2d(gt_tensor x, int64_t height, int64_t width, const gt_pool_options *options);

/* Gives [N, C, height, width]. Row i averages rows floor(i H / height) up to ceil((i + 1) H /
 * height), and columns likewise.
 * @op follow @python functional.adaptive_avg_pool2d */
gt_tensor gt_adaptive_avg_pool2d(gt_tensor x, int64_t height, int64_t width);

GT_END_DECLS
#endif
