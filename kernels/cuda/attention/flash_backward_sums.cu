#include "kernels/cuda/attention/flash_backward_sums.cuh"

namespace flash {
namespace {

constexpr int THREADS = 256;

/* A thread for each chunk of each query. It finds the statistics, and zeroes the sums. The
 * bound is memory. */
template <typename T>
__global__ void prepare(const __grid_constant__ attention_call call, backward_memory memory,
                        int chunks) {
  const int64_t number = grid_thread() / chunks;
  const int chunk = threadIdx.x % chunks;
  const bool exists = number < call.query_count();
  float delta = 0;
  if (exists && chunk * CHUNK < call.out.channels) {
    const query_place at = call.query_at(number);
    float out[CHUNK];
    float dout[CHUNK];
    load_vector((const T *)call.out.at(at.row, at.token, at.head) + chunk * CHUNK, out);
    load_vector((const T *)call.dout.at(at.row, at.token, at.head) + chunk * CHUNK, dout);
#pragma unroll
    for (int i = 0; i < CHUNK; i++)
      delta += out[i] * dout[i];
  }
  delta = warp_reduce(delta, plus{}, chunks);
  if (!exists)
    return;
  if (chunk == 0) {
    /* Subtracting +inf leaves a query that sees nothing with probabilities of 0. */
    const float lse = ((const float *)call.lse)[number];
    memory.statistics[number] = {lse == -INFINITY ? INFINITY : lse, delta};
  }
  for (int copy = 0; copy < memory.copies; copy++) {
    float4 *sums = (float4 *)memory.dquery + (copy * call.query_count() + number) * 2 * chunks;
    sums[chunk] = sums[chunks + chunk] = {};
  }
}

/* A thread for each BLOCK of channels of each query. It rounds the sums into dquery. The bound
 * is memory. */
template <typename T>
__global__ void finish(const __grid_constant__ attention_call call, backward_memory memory,
                       int blocks) {
  const int64_t number = grid_thread() / blocks;
  const int block = threadIdx.x % blocks;
  if (number >= call.query_count())
    return;
  float sums[BLOCK] = {};
  for (int copy = 0; copy < memory.copies; copy++) {
    float part[BLOCK];
    load_vector(memory.dquery + (copy * call.query_count() * blocks + grid_thread()) * BLOCK, part);
#pragma unroll
    for (int i = 0; i < BLOCK; i++)
      sums[i] += part[dquery_order(i)];
  }
  const query_place at = call.query_at(number);
  T *to = (T *)call.dquery.at(at.row, at.token, at.head) + block * BLOCK;
#pragma unroll
  for (int first = 0; first < BLOCK; first += CHUNK) {
    float scaled[CHUNK];
#pragma unroll
    for (int i = 0; i < CHUNK; i++)
      scaled[i] = sums[first + i] * (float)call.scale;
    if (block * BLOCK + first < call.dquery.channels)
      store_vector(to + first, scaled);
  }
}

} // namespace

void prepare_sums(const attention_call &call, const backward_memory &memory, int width) {
  const int chunks = width / CHUNK;
  const auto kernel = call.dtype == GT_F16 ? prepare<f16> : prepare<bf16>;
  kernel<<<blocks_for(call.query_count() * chunks, THREADS), THREADS, 0, gpu.stream>>>(call, memory,
                                                                                       chunks);
}

void finish_sums(const attention_call &call, const backward_memory &memory, int width) {
  const int blocks = width / BLOCK;
  const auto kernel = call.dtype == GT_F16 ? finish<f16> : finish<bf16>;
  kernel<<<blocks_for(call.query_count() * blocks, THREADS), THREADS, 0, gpu.stream>>>(call, memory,
                                                                                       blocks);
}

} // namespace flash
