#include "kernels/convolution.h"

static const gemm_kernels KERNELS = {GT_CPU, cpu_map, cpu_matmul};

void cpu_convolution(const convolution_args *args) {
  convolution_by_gemm(&KERNELS, args);
}

void cpu_convolution_backward(const convolution_backward_args *args) {
  convolution_backward_by_gemm(&KERNELS, args);
}
