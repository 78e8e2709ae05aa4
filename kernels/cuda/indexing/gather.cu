#include "kernels/cuda/common/enqueue.cuh"
#include "kernels/cuda/indexing/indexing.cuh"

namespace {

/* A thread copies a batch of words, which are 16 bytes of a row where an index picks whole rows.
 * The bound is memory. */
template <typename Word>
__global__ void __launch_bounds__(INDEXING_THREADS)
    gather_kernel(const __grid_constant__ indexing_problem p) {
  await_earlier_kernels();
  const indexed_batch batch(p);
  Word words[INDEXING_BATCH] = {};
#pragma unroll
  for (int k = 0; k < INDEXING_BATCH; k++)
    if (batch.table[k] != NOT_HERE)
      words[k] = *(const Word *)(p.table.data + batch.table[k]);
#pragma unroll
  for (int k = 0; k < INDEXING_BATCH; k++)
    if (k < batch.valid)
      *(Word *)(p.values.data + batch.value[k]) = words[k];
}

} // namespace

void cuda_gather(const gather_args *args) {
  const int bytes = (int)gt_dtype_size(args->values->dtype);
  for_each_indexed_piece(args, [&](const array *views) {
    const auto launch = [&](auto word) {
      const indexing_problem problem(args, views, sizeof word / bytes);
      enqueue(gather_kernel<decltype(word)>, {problem.blocks(), INDEXING_THREADS}, problem);
    };
    if (picks_vectors(args, views, VECTOR_BYTES / bytes))
      launch(uint4{});
    else
      dispatch_size(bytes, launch);
  });
}
