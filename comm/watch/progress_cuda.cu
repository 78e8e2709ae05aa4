/* Each launch is one small block. What it writes is passed by value in the kernel's arguments, so a
 * captured graph keeps its own copy. */
#include "comm/watch/progress.h"
#include "runtime/cuda.h"

#include <cstring>

namespace {

constexpr int THREADS = 128;

__global__ void enter(gpu_progress *progress, const __grid_constant__ call_text call) {
  for (int i = threadIdx.x; i < (int)sizeof call.text; i += THREADS)
    progress->call.text[i] = call.text[i];
  __threadfence_system();
  __syncthreads();
  if (threadIdx.x == 0)
    progress->passed++;
}

__global__ void leave(gpu_progress *progress) {
  progress->passed++;
}

} // namespace

gpu_progress *gpu_progress_create(void) {
  gpu_progress *progress = nullptr;
  cuda_ok(cudaHostAlloc((void **)&progress, sizeof *progress, cudaHostAllocMapped),
          "cudaHostAlloc");
  memset(progress, 0, sizeof *progress);
  return progress;
}

void gpu_progress_destroy(gpu_progress *progress) {
  if (progress)
    cudaFreeHost(progress);
}

void gpu_progress_enter(gpu_progress *progress, const call_text *call, void *stream) {
  enter<<<1, THREADS, 0, (cudaStream_t)stream>>>(progress, *call);
  cuda_ok(cudaGetLastError(), "the watchdog's kernel");
}

void gpu_progress_leave(gpu_progress *progress, void *stream) {
  leave<<<1, 1, 0, (cudaStream_t)stream>>>(progress);
  cuda_ok(cudaGetLastError(), "the watchdog's kernel");
}
