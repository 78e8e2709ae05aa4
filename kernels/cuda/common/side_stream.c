#include "kernels/cuda/common/side_stream.h"

#include "runtime/cuda.h"
#include "runtime/device.h"

static cudaStream_t side, compute;
static cudaEvent_t handover;

static void stop(void) {
  cudaStreamDestroy(side);
  cudaEventDestroy(handover);
  handover = NULL;
}

bool side_stream_start(void) {
  if (handover)
    return true;
  if (!cuda_ok(cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking), "a new stream"))
    return false;
  if (!cuda_ok(cudaEventCreateWithFlags(&handover, cudaEventDisableTiming), "a new event")) {
    cudaStreamDestroy(side);
    return false;
  }
  at_shutdown(stop);
  return true;
}

static void order_streams(cudaStream_t first, cudaStream_t second) {
  if (cuda_ok(cudaEventRecord(handover, first), "cudaEventRecord"))
    cuda_ok(cudaStreamWaitEvent(second, handover, 0), "cudaStreamWaitEvent");
}

void side_stream_fork(void) {
  order_streams(gpu.stream, side);
}

void side_stream_enter(void) {
  compute = gpu.stream;
  gpu.stream = side;
}

void side_stream_leave(void) {
  gpu.stream = compute;
}

void side_stream_join(void) {
  order_streams(side, gpu.stream);
}
