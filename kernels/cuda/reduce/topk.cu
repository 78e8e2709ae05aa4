/* In general: selects each line's k best in the order in which they lie, sorts them, and writes
 * them out. */
#include "kernels/cuda/common/enqueue.cuh"
#include "kernels/cuda/common/ranking.cuh"
#include "kernels/cuda/indexing/sort.h"
#include "kernels/cuda/reduce/team.cuh"
#include "kernels/cuda/reduce/topk_few.h"

namespace {

constexpr int THREADS = TEAM_BLOCK_THREADS;
constexpr int DIGIT_BITS = 8;
constexpr int BATCH = 8;
static_assert(THREADS == 1 << DIGIT_BITS, "a thread looks after one digit's count");

template <typename Word>
struct line_keys {
  const Word *start;
  int64_t length, stride;
  ranking<Word> order;

  /* Loads the keys at `first`, `first + step` and so on, and says how many exist. */
  DEVICE int load(Word (&keys)[BATCH], int64_t first, int step) const {
    int valid = 0;
#pragma unroll
    for (int i = 0; i < BATCH; i++) {
      valid += first + i * step < length;
      keys[i] = order.key(start[min(first + i * step, length - 1) * stride]);
    }
    return valid;
  }
};

/* The k-th key, and how many of the elements that have it are among the first k. */
struct cutoff {
  uint64_t key;
  int64_t ties;
};

/* How many keys begin as `known` does and then have this thread's digit. Shared memory adds 32 bits
 * in hardware and 64 only in a loop, so a line is counted in parts that cannot overflow. */
template <typename Word>
DEVICE int64_t count_digit(const line_keys<Word> &line, uint64_t known, int shift) {
  constexpr int64_t part_length = int64_t{BATCH * THREADS} << 20;
  static_assert(part_length <= UINT32_MAX);
  __shared__ unsigned counts[THREADS];
  int64_t count = 0;
  for (int64_t part = 0; part < line.length; part += part_length) {
    const int64_t end = min(part + part_length, line.length);
    counts[threadIdx.x] = 0;
    __syncthreads();
    for (int64_t first = part + threadIdx.x; first < end; first += BATCH * THREADS) {
      Word keys[BATCH];
      const int valid = line.load(keys, first, THREADS);
#pragma unroll
      for (int i = 0; i < BATCH; i++)
        if (const Word digit = (Word)(keys[i] ^ known) >> shift; i < valid && digit < THREADS)
          atomicAdd(&counts[digit], 1);
    }
    __syncthreads();
    count += counts[threadIdx.x];
  }
  return count;
}

/* Finds one digit of the key in each pass over the line, from the highest. */
template <typename Word>
DEVICE cutoff find_cutoff(const line_keys<Word> &line, int64_t k, team block) {
  __shared__ cutoff found;
  cutoff known = {0, k};
#pragma unroll 1
  for (int shift = 8 * sizeof(Word) - DIGIT_BITS; shift >= 0; shift -= DIGIT_BITS) {
    const int64_t count = count_digit(line, known.key, shift);
    int64_t total = count;
    const int64_t before = block.scan(total);
    if (before < known.ties && known.ties <= before + count)
      found = {known.key | (uint64_t)threadIdx.x << shift, known.ties - before};
    __syncthreads();
    known = found;
  }
  return known;
}

/* A block for each line: a radix selection, then a pass that keeps what it chose. The bound is the
 * passes, one for each byte of a key and one more. */
template <typename Word>
__global__ void __launch_bounds__(THREADS)
    select_kernel(sort_entry *chosen, const Word *in, dense_lines lines, int64_t k,
                  ranking<Word> order, team block) {
  constexpr int tie_shift = 16; /* one scan counts both the better keys and the ties */
  await_earlier_kernels();
  for (int64_t index = blockIdx.x; index < lines.count; index += gridDim.x) {
    const line_keys<Word> line = {in + lines.start(index), lines.length, lines.inner, order};
    const cutoff last = find_cutoff(line, k, block);
    int64_t better = 0;
    int64_t ties = 0;
    for (int64_t tile = 0; tile < line.length; tile += BATCH * THREADS) {
      const int64_t first = tile + BATCH * threadIdx.x;
      Word keys[BATCH];
      const int valid = line.load(keys, first, 1);
      const auto mark = [&](int i) {
        return i >= valid || keys[i] > last.key ? 0 : keys[i] < last.key ? 1 : 1 << tie_shift;
      };
      int total = 0;
#pragma unroll
      for (int i = 0; i < BATCH; i++)
        total += mark(i);
      int before = block.scan(total);
#pragma unroll
      for (int i = 0; i < BATCH; i++) {
        const int64_t tied = ties + (before >> tie_shift);
        if (mark(i) == 1 || (mark(i) && tied < last.ties))
          chosen[index * k + better + before % (1 << tie_shift) + min(tied, last.ties)] = {
              keys[i], first + i};
        before += mark(i);
      }
      better += total % (1 << tie_shift);
      ties += total >> tie_shift;
    }
  }
}

/* A thread for each result. The bound is latency. */
template <typename Word>
__global__ void __launch_bounds__(THREADS)
    write_kernel(Word *values, int64_t *indices, dense_lines results, const sort_entry *sorted,
                 const Word *in, dense_lines lines) {
  await_earlier_kernels();
  const int64_t i = grid_thread();
  const int64_t line = (uint64_t)i / results.length;
  if (line >= results.count)
    return;
  const int64_t place = results.start(line) + (i - line * results.length) * results.inner;
  const int64_t position = sorted[i].payload;
  indices[place] = position;
  values[place] = in[lines.start(line) + position * lines.inner];
}

} // namespace

void cuda_topk(const topk_args *args) {
  const int64_t count = array_count(args->values);
  if (count == 0 || topk_few(args))
    return;
  const workspace entries(2 * count * sizeof(sort_entry));
  if (!entries)
    return;
  const dense_lines lines(args->in);
  const dense_lines results(args->values);
  dispatch_size(gt_dtype_size(args->in->dtype), [&](auto zero) {
    using Word = decltype(zero);
    const Word *in = (const Word *)args->in->data;
    enqueue(select_kernel<Word>, {blocks_for(lines.count), THREADS}, entries.data<sort_entry>(), in,
            lines, results.length, ranking_for<Word>(args->in->dtype, args->smallest),
            team{DIGIT_BITS, 0});
    const sort_entry *sorted =
        sort_entries(entries.data<sort_entry>(), lines.count, results.length);
    enqueue(write_kernel<Word>, {blocks_for(count, THREADS), THREADS}, (Word *)args->values->data,
            (int64_t *)args->indices->data, results, sorted, in, lines);
  });
}
