/* Convolution over the height and width of images, as in PyTorch. */
#ifndef GESTALT_CONVOLUTION_H
#define GESTALT_CONVOLUTION_H

#include "gestalt/tensor.h"

GT_BEGIN_DECLS

/* Each pair is the height's, then the width's. */
typedef struct gt_conv2d_options {
  size_t size;
  int64_t stride[2];   /* 1 */
  int64_t padding[2];  /* zeros on each side */
  int64_t dilation[2]; /* 1 */
  int64_t groups;      /* 1; it divides the channels of both x and the result */
} gt_conv2d_options;

/* From floats x [N, C, H, W], weight [K, C / groups, R, S] and bias [K], which may be GT_NONE, to
 * [N, K, H', W']. Splits of N, K and C stay; with groups, those of K and C stay if they fall
 * between groups. A split of the height or width is boxed. On a GPU, the first call with each shape
 * times cuDNN's engines.
 * @op low @python functional.conv2d */
gt_tensor gt_conv2d(gt_tensor x, gt_tensor weight, gt_tensor bias,
                    const gt_conv2d_options *options);

/* Local. Lets f32 convolutions on a GPU use TF32. On at first. */
void gt_set_convolution_tf32(bool on);

GT_END_DECLS
#endif
