/* Each launch is one small block. What it writes is passed by value in the kernel's arguments, so a
 * captured graph keeps its own copy. */
#include "comm/watch/progress.h"
#include "runtime/cuda.h"

#include <algorithm>
#include <cstring>

namespace {

constexpr int THREADS = 128;
constexpr int RANKS_PER_LAUNCH = 512;

struct entry {
  call_text call;
  int first_rank, ranks;
  uint32_t meetings[RANKS_PER_LAUNCH];
};

__global__ void enter(gpu_progress *progress, uint32_t *meetings, const __grid_constant__ entry e) {
  for (int i = threadIdx.x; i < e.ranks; i += THREADS)
    if (e.meetings[i])
      meetings[e.first_rank + i] += e.meetings[i];
  if (e.first_rank > 0)
    return;
  for (int i = threadIdx.x; i < (int)sizeof e.call.text; i += THREADS)
    progress->call.text[i] = e.call.text[i];
  __threadfence_system();
  __syncthreads();
  if (threadIdx.x == 0)
    progress->passed++;
}

__global__ void leave(gpu_progress *progress) {
  progress->passed++;
}

} // namespace

gpu_progress *gpu_progress_create(int ranks) {
  const size_t bytes = sizeof(gpu_progress) + (size_t)ranks * sizeof(uint32_t);
  gpu_progress *progress = nullptr;
  cuda_ok(cudaHostAlloc((void **)&progress, bytes, cudaHostAllocMapped), "cudaHostAlloc");
  memset(progress, 0, bytes);
  progress->meetings = (uint32_t *)(progress + 1);
  return progress;
}

void gpu_progress_destroy(gpu_progress *progress) {
  if (progress)
    cudaFreeHost(progress);
}

void gpu_progress_enter(gpu_progress *progress, const watched_call *call, int ranks, void *stream) {
  for (int first = 0; first < ranks; first += RANKS_PER_LAUNCH) {
    entry e = {call->name, first, std::min(ranks - first, RANKS_PER_LAUNCH), {}};
    std::copy_n(call->meetings + first, e.ranks, e.meetings);
    enter<<<1, THREADS, 0, (cudaStream_t)stream>>>(progress, progress->meetings, e);
  }
  cuda_ok(cudaGetLastError(), "the watchdog's kernel");
}

void gpu_progress_leave(gpu_progress *progress, void *stream) {
  leave<<<1, 1, 0, (cudaStream_t)stream>>>(progress);
  cuda_ok(cudaGetLastError(), "the watchdog's kernel");
}
