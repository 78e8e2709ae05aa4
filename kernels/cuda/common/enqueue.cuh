/* Programmatic dependent launch. From sm_90 on, a kernel can be set up while the one before it
 * drains. That shortens the gap between the two, in a graph as well, and costs the host less. */
#ifndef KERNELS_CUDA_COMMON_ENQUEUE_CUH
#define KERNELS_CUDA_COMMON_ENQUEUE_CUH

#include "runtime/cuda.h"

constexpr int OVERLAP_ARCHITECTURE = 90;

/* Every thread of a kernel that `enqueue` launches calls this before it touches device memory. */
__device__ __forceinline__ void await_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
#endif
}

/* A new GPU may be running code that was compiled for an old one, and that does not wait. */
static inline bool kernels_await(const void *kernel) {
  cudaFuncAttributes compiled = {};
  return cudaFuncGetAttributes(&compiled, kernel) == cudaSuccess &&
         compiled.ptxVersion >= OVERLAP_ARCHITECTURE;
}

struct launch_shape {
  dim3 blocks;
  int threads;
  size_t shared_bytes;
};

/* Launches on gpu.stream. As with any launch, cudaGetLastError gives a failure. */
template <typename... Parameters, typename... Arguments>
static void enqueue(void (*kernel)(Parameters...), launch_shape shape,
                    const Arguments &...arguments) {
  static const bool overlaps = kernels_await((const void *)kernel);
  cudaLaunchAttribute overlap = {cudaLaunchAttributeProgrammaticStreamSerialization};
  overlap.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config = {
      shape.blocks, dim3(shape.threads), shape.shared_bytes, gpu.stream, &overlap, overlaps};
  cudaLaunchKernelEx(&config, kernel, arguments...);
}

#endif
