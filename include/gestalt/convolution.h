/* Convolution over sequences, images and volumes, as in PyTorch. */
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

/* Each list has a number for each dimension of the window, or one for all. */
typedef struct gt_convolution_options {
  size_t size;
  gt_shape stride;         /* 1 */
  gt_shape padding;        /* zeros on each side of x, or if transposed, cut from the result */
  gt_shape dilation;       /* 1 */
  gt_shape output_padding; /* added to the end of a transposed result */
  int64_t groups;          /* 1 */
  bool transposed;         /* the weight is then [C, K / groups, ...] */
} gt_convolution_options;

/* gt_conv2d over the last one, two or three dimensions of x [N, C, ...], or its transpose.
 * @op low @python functional.conv3d */
gt_tensor gt_convolution(gt_tensor x, gt_tensor weight, gt_tensor bias,
                         const gt_convolution_options *options);

/* Local. Lets f32 convolutions on a GPU use TF32. On at first. */
void gt_set_convolution_tf32(bool on);

GT_END_DECLS
#endif
