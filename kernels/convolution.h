/* 2-D convolution of floats of one dtype, under the rules of kernels.h.
 *
 * x is [N, C, H, W], the weight is [K, C / groups, R, S], and the output is [N, K, H', W']. All
 * three are channels-last (runtime/order.h), as are the gradients of x and of the output. */
#ifndef KERNELS_CONVOLUTION_H
#define KERNELS_CONVOLUTION_H

#include "kernels/kernels.h"
#include "runtime/order.h"

enum { IMAGE, CHANNEL, HEIGHT, WIDTH };

/* Each pair is the height's, then the width's. */
typedef struct convolution_geometry {
  int64_t stride[2], padding[2], dilation[2];
  int64_t groups;
} convolution_geometry;

typedef struct convolution_args {
  convolution_geometry geometry;
  const array *out, *x, *weight;
  const array *bias; /* optional: dense [K] */
} convolution_args;

/* Either gradient is optional, and only the other's needs its input. */
typedef struct convolution_backward_args {
  convolution_geometry geometry;
  const array *x_gradient;
  const array *weight_gradient; /* in either order; may be f32 where the rest are f16 or bf16 */
  const array *out_gradient, *x, *weight;
  bool accumulate; /* adds to `x_gradient` */
} convolution_backward_args;

/* Whether f32 convolutions on a GPU may use TF32. */
extern bool convolution_tf32;

#define EACH_CONVOLUTION_KERNEL(X) X(convolution) X(convolution_backward)
EACH_CONVOLUTION_KERNEL(DECLARE_KERNEL)

/* A back end's own kernels, which are enough to make any convolution from. */
typedef struct gemm_kernels {
  gt_device device;
  void (*map)(const map_args *args);
  void (*matmul)(const matmul_args *args);
} gemm_kernels;

void convolution_by_gemm(const gemm_kernels *with, const convolution_args *args);
void convolution_backward_by_gemm(const gemm_kernels *with, const convolution_backward_args *args);

/* The most scratch memory that those take for patches, unless one row of output needs more. */
extern size_t convolution_patch_bytes;

#endif
