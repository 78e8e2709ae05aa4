/* Adds with atomics, unless floats must be added in a fixed order. Then the rows (all that one
 * index moves: a row of an embedding, or else one element) are sorted by destination, and each run
 * with one destination is added by one thread for each column. */
#include "kernels/cuda/common/enqueue.cuh"
#include "kernels/cuda/indexing/indexing.cuh"
#include "kernels/cuda/indexing/sort.h"

namespace {

/* A long run is summed in chunks of the sorted list, which other threads take. */
constexpr int CHUNK = 32;

template <typename C, int Width>
DEVICE void add_atomically(C *to, const C (&values)[Width]) {
  using atomic = std::conditional_t<std::is_same_v<C, int64_t>, unsigned long long, C>;
#if __CUDA_ARCH__ >= 900
  if constexpr (Width == QUAD)
    atomicAdd((float4 *)to, {values[0], values[1], values[2], values[3]});
  else
#endif
    for (int j = 0; j < Width; j++)
      atomicAdd((atomic *)to + j, (atomic)values[j]);
}

/* A thread adds a batch of vectors. The bound is memory. */
template <typename C, int Width>
__global__ void __launch_bounds__(INDEXING_THREADS)
    atomic_kernel(const __grid_constant__ indexing_problem p) {
  await_earlier_kernels();
  const indexed_batch batch(p);
  C values[INDEXING_BATCH][Width];
  load_batch(values, p.values.dtype, batch.valid,
             [&](int k) { return p.values.data + batch.value[k]; });
#pragma unroll
  for (int k = 0; k < INDEXING_BATCH; k++)
    if (batch.table[k] != NOT_HERE)
      add_atomically((C *)(p.table.data + batch.table[k]), values[k]);
}

/* The same for any other way to combine, by compare-and-swap. */
template <typename C>
__global__ void __launch_bounds__(INDEXING_THREADS)
    combine_kernel(const __grid_constant__ indexing_problem p, combiner how) {
  using word = std::conditional_t<sizeof(C) == sizeof(unsigned), unsigned, unsigned long long>;
  await_earlier_kernels();
  const indexed_batch batch(p);
  C values[INDEXING_BATCH][1];
  load_batch(values, p.values.dtype, batch.valid,
             [&](int k) { return p.values.data + batch.value[k]; });
#pragma unroll
  for (int k = 0; k < INDEXING_BATCH; k++) {
    if (batch.table[k] == NOT_HERE)
      continue;
    word *to = (word *)(p.table.data + batch.table[k]);
    for (word seen = *(volatile word *)to;;) {
      C value;
      memcpy(&value, &seen, sizeof value);
      if constexpr (is_float<C>)
        value = (C)combine_reals(how, value, values[k][0]);
      else
        value = combine_integers(how, value, values[k][0]);
      word wanted;
      memcpy(&wanted, &value, sizeof value);
      const word found = wanted == seen ? seen : atomicCAS(to, seen, wanted);
      if (found == seen)
        break;
      seen = found;
    }
  }
}

/* Lists where each row goes and where it comes from. The bound is latency. */
__global__ void __launch_bounds__(INDEXING_THREADS)
    list_kernel(const __grid_constant__ indexing_problem p, sort_entry *entries) {
  await_earlier_kernels();
  const indexed_batch batch(p);
  entries += blockIdx.x * (INDEXING_THREADS * INDEXING_BATCH) + threadIdx.x;
#pragma unroll
  for (int k = 0; k < INDEXING_BATCH; k++)
    if (k < batch.valid)
      entries[k * INDEXING_THREADS] = {(uint64_t)batch.table[k], batch.value[k]};
}

template <typename C>
struct sorted_rows {
  const sort_entry *entries;
  uint32_t count;
  divider columns; /* in vectors */
  elements values;
  char *table;
  int64_t value_step, table_step; /* from one vector to the next, in bytes */
  C *chunk_sums;                  /* [chunks, columns]: of the run that enters each chunk */
  bool multiplies;
};

/* A thread for each column of a run's first entry adds the run to the table. Before that, a launch
 * with `entering` has a thread for each column of a chunk's first entry, which sums the chunk's
 * share of a run that began earlier. The bound is memory. */
template <typename C, int Width>
__global__ void __launch_bounds__(INDEXING_THREADS)
    add_runs_kernel(sorted_rows<C> p, bool entering) {
  await_earlier_kernels();
  const uint32_t thread = (uint32_t)grid_thread();
  const uint32_t row = p.columns.quotient(thread);
  const uint32_t column = thread - row * p.columns.divisor;
  const uint32_t first = entering ? row * CHUNK : row;
  if (first >= p.count)
    return;
  const uint64_t key = p.entries[first].key;
  const auto in_run = [&](uint32_t i) { return i < p.count && p.entries[i].key == key; };
  if ((int64_t)key == NOT_HERE || in_run(first - 1) != entering)
    return;
  const auto sum_of_chunk = [&](uint32_t chunk) {
    return p.chunk_sums + ((int64_t)chunk * p.columns.divisor + column) * Width;
  };
  const uint32_t next_chunk = first / CHUNK + 1;
  C *to = entering ? sum_of_chunk(row) : (C *)(p.table + key + column * p.table_step);
  C sum[Width];
  for (C &each : sum)
    each = p.multiplies ? 1 : 0;
  if (!entering)
    load_vector(to, sum);
  const auto add = [&](uint32_t begin, uint32_t end, gt_dtype dtype, auto address) {
    for (uint32_t at = begin; at < end; at += INDEXING_BATCH) {
      C values[INDEXING_BATCH][Width];
      load_batch(values, dtype, end - at, [&](int k) { return address(at + k); });
      for (int k = 0; k < INDEXING_BATCH; k++)
        for (int j = 0; j < Width; j++)
          sum[j] = !p.multiplies  ? sum[j] + values[k][j]
                   : at + k < end ? sum[j] * values[k][j]
                                  : sum[j];
    }
  };

  uint32_t end = first + 1;
  while (end < next_chunk * CHUNK && in_run(end))
    end++;
  add(first, end, p.values.dtype,
      [&](uint32_t i) { return p.values.data + p.entries[i].payload + column * p.value_step; });
  uint32_t end_chunk = next_chunk;
  while (!entering && in_run(end_chunk * CHUNK))
    end_chunk++;
  add(next_chunk, end_chunk, sizeof(C) == sizeof(float) ? GT_F32 : GT_F64, sum_of_chunk);
  store_vector(to, sum);
}

template <typename C, int Width>
void add_in_order(const scatter_add_args *args, const array *views) {
  const bool moves_rows = last_stride(views[INDEX]) == 0 && last_stride(views[TABLE]) != 0;
  const int64_t width = moves_rows ? last_size(views[VALUES]) : 1;
  const indexing_problem rows(args, views, (int)width);
  const uint32_t count = rows.places.count;
  const int64_t chunks = ceil_div(count, CHUNK);
  const workspace entries(2 * sizeof(sort_entry) * count);
  const workspace chunk_sums(entries ? chunks * width * sizeof(C) : 0);
  if (!entries || !chunk_sums)
    return;
  enqueue(list_kernel, {rows.blocks(), INDEXING_THREADS}, rows, entries.data<sort_entry>());
  const sorted_rows<C> sorted = {sort_entries(entries.data<sort_entry>(), 1, count),
                                 count,
                                 divider_for(width / Width),
                                 rows.values,
                                 rows.table.data,
                                 last_stride(views[VALUES]) * Width * rows.values.bytes,
                                 last_stride(views[TABLE]) * Width * rows.table.bytes,
                                 chunk_sums.data<C>(),
                                 args->combine == COMBINE_PRODUCT};
  for (const bool entering : {true, false}) {
    const unsigned blocks =
        blocks_for((entering ? chunks : count) * width / Width, INDEXING_THREADS);
    enqueue(add_runs_kernel<C, Width>, {blocks, INDEXING_THREADS}, sorted, entering);
  }
}

template <typename C, int Width = 1>
void add(const scatter_add_args *args, const array *views) {
  if constexpr (is_float<C>)
    if (settings.deterministic && args->combine != COMBINE_MAX && args->combine != COMBINE_MIN)
      return add_in_order<C, Width>(args, views);
  const indexing_problem problem(args, views, Width);
  if constexpr (Width == 1 && !std::is_same_v<C, int32_t>)
    if (args->combine != COMBINE_SUM)
      return enqueue(combine_kernel<C>, {problem.blocks(), INDEXING_THREADS}, problem,
                     args->combine);
  enqueue(atomic_kernel<C, Width>, {problem.blocks(), INDEXING_THREADS}, problem);
}

} // namespace

void cuda_scatter_add(const scatter_add_args *args) {
  const gt_dtype dtype = args->table->dtype;
  for_each_indexed_piece(args, [&](const array *views) {
    if (dtype == GT_F32 && args->combine == COMBINE_SUM && picks_vectors(args, views, QUAD))
      add<float, QUAD>(args, views);
    else if (dtype == GT_I32)
      add<int32_t>(args, views);
    else
      dispatch_compute(dtype, [&](auto zero) { add<decltype(zero)>(args, views); });
  });
}
