/* Checks an attention call's sequences on the device, and chooses who serves it. They are asked in
 * order of speed: the Hopper kernels, cuDNN, FlashAttention-2 and the general kernels. */
#include "kernels/cuda/attention/call.cuh"
#include "runtime/error.h"

/* One block, whose threads take the sequences in turn. The bound is latency. */
static __global__ void report_bad_sequences(sequence_table table, int64_t rows, fault *record) {
  const int64_t sequences = sequences_with_padding(&table);
  for (int64_t i = threadIdx.x; i < rows * sequences; i += blockDim.x)
    sequence_at(&table, i / sequences, i % sequences, record);
}

/* Gives false if there are no scores to compute. */
static bool begin(const attention_args *args) {
  constexpr int THREADS = 256;
  if (args->query_starts || args->key_lengths)
    report_bad_sequences<<<1, THREADS, 0, gpu.stream>>>(
        sequence_table_of(args), args->query.shape.dims[ATTENTION_ROW], fault_record(GT_CUDA));
  return array_count(&args->query) > 0 && array_count(&args->key) > 0;
}

/* Gives false if the call is left to our own kernels. `backward` is NULL in the forward pass. */
static bool offer_to_cudnn(const attention_args *args, const attention_backward_args *backward) {
  if (args->backend == ATTENTION_OWN)
    return false;
#ifdef GESTALT_WITH_CUDNN
  const char *refusal = cudnn_attention_refusal(args, backward);
  if (!refusal && (args->backend == ATTENTION_CUDNN || cudnn_attention_is_faster(args, backward))) {
    backward ? cudnn_attention_backward(backward) : cudnn_attention(args);
    return true;
  }
#else
  const char *refusal = "Gestalt was built without cuDNN";
#endif
  if (args->backend == ATTENTION_CUDNN)
    fail_alone("attention: cuDNN cannot serve this call: %s. Use the automatic back end?", refusal);
  return args->backend == ATTENTION_CUDNN;
}

void cuda_attention(const attention_args *args) {
  if (!begin(args)) {
    array_fill(&args->out, 0);
    array_fill(&args->lse, -INFINITY);
    if (args->correction)
      array_fill(args->correction, 1);
    return;
  }
  if (args->backend != ATTENTION_CUDNN && hopper_attention(args))
    return;
  if (!offer_to_cudnn(args, nullptr) && !flash_attention(args))
    general_attention(args);
}

static void serve_backward(const attention_backward_args *args) {
  if (args->forward.backend != ATTENTION_CUDNN && hopper_attention_backward(args))
    return;
  if (!offer_to_cudnn(&args->forward, args) && !flash_attention_backward(args))
    general_attention_backward(args);
}

void cuda_attention_backward(const attention_backward_args *args) {
  if (!begin(&args->forward)) {
    array_fill(&args->dquery, 0);
    array_fill(&args->dkey, 0);
    array_fill(&args->dvalue, 0);
    return;
  }
  const int64_t copies = attention_key_copies(&args->forward);
  if (copies > 1)
    attention_backward_by_copies(args, copies, serve_backward);
  else
    serve_backward(args);
}
