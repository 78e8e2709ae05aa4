/* For code that calls CUDA itself. Only a build with CUDA may include this. */
#ifndef RUNTIME_CUDA_H
#define RUNTIME_CUDA_H

#include "gestalt/types.h"

#include <cuda_runtime_api.h>

GT_BEGIN_DECLS

typedef struct gpu_info {
  cudaStream_t stream; /* the one compute stream: every kernel goes on it */
  int index;
  int architecture; /* 80 for sm_80 */
  int multiprocessors;
  int shared_bytes_per_block; /* the most that a block can opt into */
  int l2_bytes;
} gpu_info;

/* Valid once gpu_start has succeeded, which it has wherever a CUDA array exists. */
extern gpu_info gpu;

/* Raises an error that names `what` unless the status is success. */
bool cuda_ok(cudaError_t status, const char *what);

/* Sets the function pointer at `function` to a function of the driver, as CUDA 12.0 declares it.
 * They are looked up at run time, so that the library loads where there is no driver. */
bool cuda_find_in_driver(const char *name, void *function);

GT_END_DECLS
#endif
