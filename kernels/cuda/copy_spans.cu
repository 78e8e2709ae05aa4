#include "kernels/cuda/copy_spans.h"

#include <algorithm>

namespace {

constexpr int SPANS_IN_A_LAUNCH = 128; /* their list must fit a kernel's 4 KiB of arguments */
constexpr int BLOCKS_FOR_A_SPAN = 32;
constexpr int THREADS = 256;

struct span_list {
  span_copy at[SPANS_IN_A_LAUNCH];
};

/* A row of blocks strides over each span, 16 bytes to a thread where both sides are aligned. The
 * bound is the launch, or for spans of megabytes, memory. */
__global__ void __launch_bounds__(THREADS)
    copy_spans_kernel(const __grid_constant__ span_list spans) {
  const span_copy &span = spans.at[blockIdx.y];
  const size_t first = blockIdx.x * THREADS + threadIdx.x;
  const size_t stride = BLOCKS_FOR_A_SPAN * THREADS;
  const bool aligned = ((uintptr_t)span.from | (uintptr_t)span.to) % sizeof(uint4) == 0;
  const size_t vectors = aligned ? span.bytes / sizeof(uint4) : 0;
  for (size_t i = first; i < vectors; i += stride)
    ((uint4 *)span.to)[i] = ((const uint4 *)span.from)[i];
  for (size_t i = vectors * sizeof(uint4) + first; i < span.bytes; i += stride)
    ((char *)span.to)[i] = ((const char *)span.from)[i];
}

} // namespace

void copy_spans(const span_copy *spans, int count, cudaStream_t stream) {
  for (int done = 0; done < count; done += SPANS_IN_A_LAUNCH) {
    const int some = std::min(count - done, SPANS_IN_A_LAUNCH);
    span_list list = {};
    std::copy_n(spans + done, some, list.at);
    copy_spans_kernel<<<dim3(BLOCKS_FOR_A_SPAN, some), THREADS, 0, stream>>>(list);
    cuda_ok(cudaGetLastError(), "copying spans");
  }
}
