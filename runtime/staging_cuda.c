#include "runtime/cuda.h"
#include "runtime/device.h"
#include "runtime/error.h"
#include "runtime/room.h"
#include "runtime/staging.h"

#include <stdlib.h>

typedef struct gpu_staging {
  void *twin;
  cudaStream_t stream;
  cudaEvent_t uploaded;
  cudaEvent_t delivered; /* the compute stream has finished reading the twin */
} gpu_staging;

static bool make_event(cudaEvent_t *event) {
  /* A thread that waits for one sleeps, and leaves its core to the other workers. */
  return cuda_ok(cudaEventCreateWithFlags(event, cudaEventDisableTiming | cudaEventBlockingSync),
                 "a new event");
}

bool gpu_staging_create(staging *s) {
  if (!gpu_start())
    return false;
  gpu_staging *g = s->gpu = checked_calloc(1, sizeof *g);
  void *host = NULL;
  if (!cuda_ok(cudaHostAlloc(&host, s->bytes, cudaHostAllocDefault), "pinning a batch's memory"))
    return false;
  s->host = host;
  g->twin = memory_allocate_apart(GT_CUDA, s->bytes);
  return g->twin &&
         cuda_ok(cudaStreamCreateWithFlags(&g->stream, cudaStreamNonBlocking), "a new stream") &&
         make_event(&g->uploaded) && make_event(&g->delivered);
}

void gpu_staging_destroy(staging *s) {
  gpu_staging *g = s->gpu;
  if (g->delivered) {
    cudaEventSynchronize(g->delivered);
    cudaEventDestroy(g->delivered);
  }
  if (g->uploaded)
    cudaEventDestroy(g->uploaded);
  if (g->stream)
    cudaStreamDestroy(g->stream);
  cudaFree(g->twin);
  cudaFreeHost(s->host);
  free(g);
}

const char *gpu_staging_upload(staging *s) {
  gpu_staging *g = s->gpu;
  cudaError_t status = cudaSetDevice(gpu.index);
  if (status == cudaSuccess)
    status = cudaEventSynchronize(g->delivered);
  if (status == cudaSuccess)
    status = cudaMemcpyAsync(g->twin, s->host, s->bytes, cudaMemcpyHostToDevice, g->stream);
  if (status == cudaSuccess)
    status = cudaEventRecord(g->uploaded, g->stream);
  if (status == cudaSuccess)
    status = cudaEventSynchronize(g->uploaded);
  return status == cudaSuccess ? NULL : cudaGetErrorString(status);
}

bool gpu_staging_deliver(staging *s, void *to, size_t offset, size_t bytes) {
  const char *from = (const char *)s->gpu->twin + offset;
  return cuda_ok(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, gpu.stream),
                 "a copy") &&
         cuda_ok(cudaEventRecord(s->gpu->delivered, gpu.stream), "cudaEventRecord");
}
