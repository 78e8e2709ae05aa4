/* The workspace of FlashAttention-2's backward pass: statistics, and the f32 sums for dquery. */
#ifndef KERNELS_CUDA_ATTENTION_FLASH_BACKWARD_SUMS_CUH
#define KERNELS_CUDA_ATTENTION_FLASH_BACKWARD_SUMS_CUH

#include "kernels/cuda/attention/flash.cuh"

namespace flash {

struct backward_memory {
  float2 *statistics; /* for each query: its logsumexp, and dout . out */
  float *dquery;      /* [copies][queries][width], with each BLOCK of channels in dquery_order */
  int copies;
};

/* Where a channel lies among BLOCK of them, so that a warp's atomics touch few sectors. From sm_90
 * on, one atomic adds all four that a lane holds. */
DEVICE constexpr int dquery_order(int channel) {
  const int of_lane = channel / CHUNK * 2 + channel % 2;
  const int owner = channel % CHUNK / 2;
#if __CUDA_ARCH__ >= 900
  return owner * 4 + of_lane;
#else
  return of_lane * ROW_LANES + owner;
#endif
}

DEVICE void add_to_dquery(float *block, float4 sums) {
  float *to = block + dquery_order(sum_column(0, 0));
#if __CUDA_ARCH__ >= 900
  atomicAdd((float4 *)to, sums);
#else
  atomicAdd(to, sums.x);
  atomicAdd(to + dquery_order(1), sums.y);
  atomicAdd(to + dquery_order(CHUNK), sums.z);
  atomicAdd(to + dquery_order(CHUNK + 1), sums.w);
#endif
}

/* Before the walk and after it. Heads are padded to `width` channels. */
void prepare_sums(const attention_call &call, const backward_memory &memory, int width);
void finish_sums(const attention_call &call, const backward_memory &memory, int width);

} // namespace flash

#endif
