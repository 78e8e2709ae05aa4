#ifndef OPS_PRODUCT_CONVOLUTION_H
#define OPS_PRODUCT_CONVOLUTION_H

#include "kernels/convolution.h"
#include "ops/common.h"

/* The gradient that a convolution of [N, C, height, width] would give its input, if `x` were that
 * of its result. The arguments have been checked. */
gt_tensor convolve_transposed(gt_tensor x, gt_tensor weight, const convolution_geometry *geometry,
                              int64_t height, int64_t width);

#endif
