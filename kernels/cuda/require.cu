#include "kernels/cuda/common/common.cuh"
#include "kernels/cuda/common/enqueue.cuh"

namespace {

constexpr int THREADS = 256;

/* A thread for each element. The bound is memory. */
__global__ void __launch_bounds__(THREADS)
    require_kernel(bool *out, const bool *holds, int64_t count, fault *record, fault_kind kind) {
  await_earlier_kernels();
  for (int64_t i = grid_thread(); i < count; i += grid_threads()) {
    out[i] = holds[i];
    if (!out[i])
      fault_report(record, kind, 0, 0);
  }
}

} // namespace

void cuda_require(const require_args *args) {
  if (const int64_t count = array_count(args->holds))
    enqueue(require_kernel, {blocks_for(count, THREADS), THREADS}, (bool *)args->out->data,
            (const bool *)args->holds->data, count, fault_record(GT_CUDA), args->kind);
}
