#include "kernels/cuda/stand_in.h"

#include <algorithm>

namespace {

/* About what a block of NCCL's takes, so that the same kernels fail to fit beside it. */
constexpr int THREADS = 512;
constexpr int SHARED_BYTES = 80 << 10;
constexpr int UNROLL = 4;

__device__ unsigned long long held, waited, wait_began;

__device__ unsigned long long nanoseconds() {
  unsigned long long now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  return now;
}

/* Each unit is read once, and written to all its places. */
template <typename Unit>
__device__ void repeat(const byte_repeat &copy) {
  const size_t total = copy.to_bytes / sizeof(Unit);
  const size_t period = copy.from_bytes ? min(copy.from_bytes / sizeof(Unit), total) : total;
  const size_t threads = (size_t)gridDim.x * THREADS;
  for (size_t first = (size_t)blockIdx.x * THREADS + threadIdx.x; first < period;
       first += UNROLL * threads) {
    Unit values[UNROLL] = {};
#pragma unroll
    for (int i = 0; i < UNROLL; i++)
      if (copy.from_bytes && first + i * threads < period)
        values[i] = ((const Unit *)copy.from)[first + i * threads];
#pragma unroll
    for (int i = 0; i < UNROLL; i++)
      for (size_t at = first + i * threads; first + i * threads < period && at < total;
           at += period)
        ((Unit *)copy.to)[at] = values[i];
  }
}

__global__ void __launch_bounds__(THREADS)
    stand_in_kernel(byte_repeat copy, unsigned long long duration) {
  const unsigned long long start = nanoseconds();
  const size_t bits = (size_t)copy.from | (size_t)copy.to | copy.from_bytes | copy.to_bytes;
  if (bits % sizeof(uint4) == 0)
    repeat<uint4>(copy);
  else if (bits % sizeof(uint16_t) == 0)
    repeat<uint16_t>(copy);
  else
    repeat<uint8_t>(copy);
  while (threadIdx.x == 0 && nanoseconds() - start < duration)
    __nanosleep(200);
  __syncthreads();
  if (threadIdx.x == 0 && blockIdx.x == 0)
    atomicAdd(&held, nanoseconds() - start);
}

__global__ void begin_wait_kernel() {
  wait_began = nanoseconds();
}

__global__ void end_wait_kernel() {
  waited += nanoseconds() - wait_began;
}

} // namespace

void stand_in_launch(byte_repeat copy, int multiprocessors, double seconds, cudaStream_t stream) {
  if (copy.from == copy.to && copy.from_bytes == copy.to_bytes)
    copy.to_bytes = 0;
  if (copy.to_bytes == 0 && seconds == 0)
    return;
  const size_t bytes = copy.from_bytes ? std::min(copy.from_bytes, copy.to_bytes) : copy.to_bytes;
  const size_t enough = bytes / (THREADS * UNROLL * sizeof(uint4)) + 1;
  static const cudaError_t status = cudaFuncSetAttribute(
      stand_in_kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, SHARED_BYTES);
  cuda_ok(status, "preparing a rehearsal");
  stand_in_kernel<<<multiprocessors ? multiprocessors : (int)std::min<size_t>(enough, 1 << 20),
                    THREADS, multiprocessors ? SHARED_BYTES : 0, stream>>>(
      copy, (unsigned long long)(seconds * 1e9));
  cuda_ok(cudaGetLastError(), "a rehearsed collective");
}

void stand_in_begin_wait(void) {
  begin_wait_kernel<<<1, 1, 0, gpu.stream>>>();
}

void stand_in_end_wait(void) {
  end_wait_kernel<<<1, 1, 0, gpu.stream>>>();
}

void stand_in_read_times(double *held_seconds, double *waited_seconds) {
  unsigned long long totals[2] = {};
  cuda_ok(cudaMemcpyFromSymbol(&totals[0], held, sizeof held), "reading a rehearsal's times");
  cuda_ok(cudaMemcpyFromSymbol(&totals[1], waited, sizeof waited), "reading a rehearsal's times");
  *held_seconds = (double)totals[0] * 1e-9;
  *waited_seconds = (double)totals[1] * 1e-9;
}
