/* Single instructions that the kernels on tensor cores share. */
#ifndef KERNELS_CUDA_COMMON_INTRINSICS_CUH
#define KERNELS_CUDA_COMMON_INTRINSICS_CUH

#include "kernels/cuda/common/common.cuh"

DEVICE uint32_t shared_address(const void *pointer) {
  return (uint32_t)__cvta_generic_to_shared(pointer);
}

/* The shuffle tells the compiler that a warp's lanes agree, so it can use uniform registers. */
template <typename T>
DEVICE T uniform(T value) {
  return __shfl_sync(ALL_LANES, value, 0);
}

/* Within 2 ulps, and a subnormal result is 0. */
DEVICE float power_of_two(float exponent) {
  float power;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(exponent));
  return power;
}

#endif
