/* cuDNN computes what it has an engine for, and matrix products do the rest. */
#include "kernels/convolution.h"

#include "runtime/device.h"

#ifdef GESTALT_WITH_CUDNN
#include "kernels/cuda/cudnn/convolution.h"
#else
#define cudnn_convolution(args) false
#define cudnn_convolution_backward(args) (*(args))
#endif

static void multiply(const matmul_args *args) {
  bool outer = settings.matmul_tf32;
  settings.matmul_tf32 = convolution_tf32;
  cuda_matmul(args);
  settings.matmul_tf32 = outer;
}

static const gemm_kernels KERNELS = {GT_CUDA, cuda_map, multiply};

void cuda_convolution(const convolution_args *args) {
  if (!cudnn_convolution(args))
    convolution_by_gemm(&KERNELS, args);
}

void cuda_convolution_backward(const convolution_backward_args *args) {
  convolution_backward_args rest = cudnn_convolution_backward(args);
  convolution_backward_by_gemm(&KERNELS, &rest);
}
