/* For kernels whose threads each take a vector of neighbouring channels. */
#ifndef KERNELS_CUDA_COMMON_CHANNEL_VECTORS_CUH
#define KERNELS_CUDA_COMMON_CHANNEL_VECTORS_CUH

#include "kernels/cuda/common/common.cuh"

/* Calls body(a value of the dtype's type, a constant with the width): 16 bytes' worth if `wide`,
 * and otherwise 1. f64 is never wide, since its speed is not worth the code. */
template <typename Body>
void dispatch_channels(gt_dtype dtype, bool wide, Body body) {
  dispatch_float(dtype, [&](auto zero) {
    using T = decltype(zero);
    if (wide)
      body(zero, std::integral_constant < int,
           std::is_same_v<T, double> ? 1 : vector_width < T >> {});
    else
      body(zero, std::integral_constant<int, 1>{});
  });
}

template <typename T>
T *data_of(const array *optional) {
  return optional ? (T *)optional->data : nullptr;
}

#endif
