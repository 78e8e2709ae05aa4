/* Sorts of rows that fit in a block, which read and write memory once. */
#include <cub/block/block_radix_sort.cuh>

#include "kernels/cuda/sorting/rows.cuh"

namespace {

constexpr int COUNTING_THREADS = 256;
constexpr int LONGEST_COUNTED_ROW = 64;

/* A block takes as many whole rows as it has threads for. A thread finds its element's place by
 * counting those that go before it. The bound is shared memory. */
template <typename Word>
__global__ void __launch_bounds__(COUNTING_THREADS) counting_kernel(sorted_rows<Word> rows) {
  __shared__ Word keys[COUNTING_THREADS];
  const uint32_t per_block = COUNTING_THREADS / rows.length;
  const uint32_t row = threadIdx.x / rows.length;
  const uint32_t position = threadIdx.x - row * rows.length;
  await_earlier_kernels();
  for (int64_t first = (int64_t)blockIdx.x * per_block; first < rows.count;
       first += (int64_t)gridDim.x * per_block) {
    const bool exists = row < per_block && first + row < rows.count;
    const int64_t start = (first + row) * rows.length;
    const Word key = exists ? rows.order.key(rows.in[start + position]) : 0;
    keys[threadIdx.x] = key;
    __syncthreads();
    if (exists) {
      const Word *others = keys + row * rows.length;
      uint32_t place = 0;
#pragma unroll 8
      for (uint32_t i = 0; i < rows.length; i++)
        place += i < position ? others[i] <= key : others[i] < key;
      rows.write(start, place, key, position);
    }
    __syncthreads();
  }
}

/* A block sorts a row by radix in shared memory, which is the bound. The padding has the last key,
 * and stays behind the row's own elements since the sort is stable. */
template <typename Word, int Threads, int Items>
__global__ void __launch_bounds__(Threads) radix_kernel(sorted_rows<Word> rows) {
  using sorter = cub::BlockRadixSort<Word, Threads, Items, uint16_t>;
  __shared__ typename sorter::TempStorage shared;
  await_earlier_kernels();
  for (int64_t row = blockIdx.x; row < rows.count; row += gridDim.x) {
    const int64_t start = row * rows.length;
    Word keys[Items];
    uint16_t positions[Items];
#pragma unroll
    for (int i = 0; i < Items; i++) {
      positions[i] = (uint16_t)(threadIdx.x * Items + i);
      keys[i] = positions[i] < rows.length ? rows.order.key(rows.in[start + positions[i]])
                                           : (Word)~Word{0};
    }
    sorter(shared).SortBlockedToStriped(keys, positions);
#pragma unroll
    for (int i = 0; i < Items; i++)
      if (const uint32_t place = i * Threads + threadIdx.x; place < rows.length)
        rows.write(start, place, keys[i], positions[i]);
    __syncthreads();
  }
}

/* Gives false if the rows are too long for this size of block. */
template <int Threads, int Items, typename Word>
bool sort_by_radix(const sorted_rows<Word> &rows) {
  if (rows.length > Threads * Items)
    return false;
  enqueue(radix_kernel<Word, Threads, Items>, {blocks_for(rows.count), Threads}, rows);
  return true;
}

} // namespace

void sort_short_rows(const sort_args *args) {
  dispatch_size(gt_dtype_size(args->in->dtype), [&](auto zero) {
    using Word = decltype(zero);
    const sorted_rows<Word> rows(args);
    if (rows.length <= LONGEST_COUNTED_ROW)
      return enqueue(counting_kernel<Word>,
                     {blocks_for(rows.count, COUNTING_THREADS / rows.length), COUNTING_THREADS},
                     rows);
    /* Bytes and 64-bit keys are sorted too seldom to be worth compiling every size for. */
    if constexpr (sizeof(Word) == 2 || sizeof(Word) == 4)
      if (sort_by_radix<32, 4>(rows) || sort_by_radix<32, 8>(rows) ||
          (rows.length > 1024 && sort_by_radix<128, 16>(rows)))
        return;
    if (!sort_by_radix<64, 16>(rows))
      sort_by_radix<256, LONGEST_SHORT_ROW / 256>(rows);
  });
}
