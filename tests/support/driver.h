/* What the GPU's driver says, which includes the memory that libraries take for themselves. */
#ifndef TESTS_SUPPORT_DRIVER_H
#define TESTS_SUPPORT_DRIVER_H

#include "runtime/device.h"

#ifdef GESTALT_WITH_CUDA
#include "runtime/cuda.h"
#endif

/* Of the whole GPU, so other processes change it. Zero before the GPU has started. */
static inline size_t driver_free_bytes(void) {
  size_t free_bytes = 0;
#ifdef GESTALT_WITH_CUDA
  size_t total_bytes = 0;
  if (gpu_started())
    cuda_ok(cudaMemGetInfo(&free_bytes, &total_bytes), "cudaMemGetInfo");
#endif
  return free_bytes;
}

#endif
