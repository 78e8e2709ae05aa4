/* A thread searches for each value. The bound is the latency of the caches. */
#include "kernels/cuda/common/enqueue.cuh"
#include "kernels/cuda/common/ranking.cuh"

namespace {

constexpr int THREADS = 256;

template <typename Word>
__global__ void __launch_bounds__(THREADS)
    search_kernel(int64_t *out, const Word *sorted, int64_t length, const Word *values,
                  int64_t count, int64_t per_row, ranking<Word> order, bool right) {
  await_earlier_kernels();
  for (int64_t i = grid_thread(); i < count; i += grid_threads()) {
    const Word *row = sorted + i / per_row * length;
    const Word key = order.key(values[i]);
    const bool counts_ties = right || (order.infinity && key == (Word)~Word{0});
    int64_t low = 0;
    for (int64_t high = length; low < high;) {
      const int64_t middle = low + (high - low) / 2;
      const Word found = order.key(row[middle]);
      if (found < key || (counts_ties && found == key))
        low = middle + 1;
      else
        high = middle;
    }
    out[i] = low;
  }
}

} // namespace

void cuda_search(const search_args *args) {
  const int64_t count = array_count(args->out);
  if (count == 0)
    return;
  const gt_dtype dtype = args->values->dtype;
  dispatch_size(gt_dtype_size(dtype), [&](auto zero) {
    using Word = decltype(zero);
    enqueue(search_kernel<Word>, {blocks_for(count, THREADS), THREADS}, (int64_t *)args->out->data,
            (const Word *)args->sorted->data, args->sorted->shape.dims[1],
            (const Word *)args->values->data, count, args->values->shape.dims[1],
            ranking_for<Word>(dtype, true), args->right);
  });
}
