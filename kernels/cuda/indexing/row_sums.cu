/* The rows are sorted by destination, and each destination then reads its own. So every row is read
 * once and written once, and the bound is memory. A destination with very many rows would be slow
 * to walk, so each chunk of the sorted list that has only one destination is summed beforehand. */
#include "kernels/row_sums.h"

#include "kernels/cuda/common/common.cuh"
#include "kernels/cuda/common/enqueue.cuh"
#include "runtime/error.h"

namespace {

constexpr int THREADS = 256;
constexpr int CHUNK = 64;
constexpr int ROWS_IN_FLIGHT = 4;
constexpr int N = ROW_SUMS_UNIT;

struct sorted_list {
  const int32_t *keys;
  const int64_t *order;
  int32_t *starts;   /* [destinations + 1] */
  float *chunk_sums; /* [whole chunks, width] */
  int64_t count, destinations, width;
};

__global__ void __launch_bounds__(THREADS)
    key_kernel(int32_t *keys, const void *index, bool is_wide, int64_t count, index_range range,
               fault *faults) {
  await_earlier_kernels();
  for (int64_t i = grid_thread(); i < count; i += grid_threads())
    keys[i] = (int32_t)index_row(
        &range, is_wide ? ((const int64_t *)index)[i] : ((const int32_t *)index)[i], faults);
}

__global__ void __launch_bounds__(THREADS) start_kernel(sorted_list list) {
  await_earlier_kernels();
  for (int64_t key = grid_thread(); key <= list.destinations; key += grid_threads()) {
    int64_t start = 0;
    for (int64_t high = list.count; start < high;) {
      const int64_t middle = (start + high) / 2;
      if (list.keys[middle] < key)
        start = middle + 1;
      else
        high = middle;
    }
    list.starts[key] = (int32_t)start;
  }
}

template <typename T>
DEVICE void add_rows(float (&sums)[N], const sorted_list &list, const T *column, int64_t begin,
                     int64_t end) {
  for (; begin < end; begin += ROWS_IN_FLIGHT) {
    packed<T, N> terms[ROWS_IN_FLIGHT] = {};
#pragma unroll
    for (int j = 0; j < ROWS_IN_FLIGHT; j++)
      if (begin + j < end)
        terms[j] = load_packed<N>(column + list.order[begin + j] * list.width);
#pragma unroll
    for (int j = 0; j < ROWS_IN_FLIGHT; j++) {
      float values[N];
      unpack(terms[j], values);
#pragma unroll
      for (int i = 0; i < N; i++)
        sums[i] += values[i];
    }
  }
}

/* Calls body(row, column) with a thread for each vector of a row. */
template <typename Body>
DEVICE void for_vectors(int64_t rows, int64_t width, Body body) {
  for (int64_t row = (int64_t)blockIdx.x * blockDim.y + threadIdx.y; row < rows;
       row += (int64_t)gridDim.x * blockDim.y)
    for (int64_t column = threadIdx.x * N; column < width; column += blockDim.x * N)
      body(row, column);
}

template <typename T>
__global__ void __launch_bounds__(THREADS) chunk_kernel(sorted_list list, const T *values) {
  for_vectors(list.count / CHUNK, list.width, [&](int64_t chunk, int64_t column) {
    if (list.keys[chunk * CHUNK] != list.keys[chunk * CHUNK + CHUNK - 1])
      return;
    float sums[N] = {};
    add_rows(sums, list, values + column, chunk * CHUNK, chunk * CHUNK + CHUNK);
    store_vector(list.chunk_sums + chunk * list.width + column, sums);
  });
}

template <typename T>
__global__ void __launch_bounds__(THREADS) sum_kernel(sorted_list list, const T *values, T *out) {
  for_vectors(list.destinations, list.width, [&](int64_t row, int64_t column) {
    int64_t at = list.starts[row];
    const int64_t end = list.starts[row + 1];
    const int64_t aligned = (at + CHUNK - 1) / CHUNK * CHUNK;
    float sums[N] = {};
    if (aligned + CHUNK <= end) {
      add_rows(sums, list, values + column, at, aligned);
      for (at = aligned; at + CHUNK <= end; at += CHUNK) {
        float chunk[N];
        load_vector(list.chunk_sums + at / CHUNK * list.width + column, chunk);
#pragma unroll
        for (int i = 0; i < N; i++)
          sums[i] += chunk[i];
      }
    }
    add_rows(sums, list, values + column, at, end);
    store_vector(out + row * list.width + column, sums);
  });
}

} // namespace

void cuda_row_sums(const row_sums_args *args) {
  const int64_t count = args->values->shape.dims[0];
  const int64_t destinations = args->out->shape.dims[0], width = args->out->shape.dims[1];
  if (destinations == 0 || width == 0)
    return;
  const uint64_t errors = error_count();
  const workspace numbers(count * sizeof(int64_t) + (2 * count + destinations + 1) * sizeof(int));
  const workspace chunk_sums(numbers ? count / CHUNK * width * sizeof(float) : 0);
  const workspace copy(chunk_sums && !is_aligned(args->values->data) ? array_bytes(args->values)
                                                                     : 0);
  if (error_count() != errors)
    return;
  array values = *args->values;
  if (!is_aligned(values.data)) {
    values.data = copy.data();
    array_copy(&values, args->values);
  }
  const gt_shape shape = {2, {1, count}};
  int32_t *keys = (int32_t *)(numbers.data<int64_t>() + count);
  const array order = array_dense(numbers.data(), GT_I64, GT_CUDA, &shape);
  const array unsorted = array_dense(keys + count, GT_I32, GT_CUDA, &shape);
  const array sorted = array_dense(keys, GT_I32, GT_CUDA, &shape);
  const sort_args sorting = {&sorted, &order, &unsorted, false};
  enqueue(key_kernel, {blocks_for(count + 1, THREADS), THREADS}, keys + count,
          (const void *)args->index->data, args->index->dtype == GT_I64, count,
          index_range{0, destinations, destinations, true}, fault_record(GT_CUDA));
  cuda_sort(&sorting);
  if (error_count() != errors)
    return;
  const sorted_list list = {keys,
                            numbers.data<int64_t>(),
                            keys + 2 * count,
                            chunk_sums.data<float>(),
                            count,
                            destinations,
                            width};
  enqueue(start_kernel, {blocks_for(destinations + 1, THREADS), THREADS}, list);
  const int along = power_of_two_for(width / N, THREADS);
  const dim3 threads(along, THREADS / along);
  dispatch_half(values.dtype, [&](auto zero) {
    using T = decltype(zero);
    if (count >= CHUNK)
      chunk_kernel<<<blocks_for(count / CHUNK, threads.y), threads, 0, gpu.stream>>>(
          list, (const T *)values.data);
    sum_kernel<<<blocks_for(destinations, threads.y), threads, 0, gpu.stream>>>(
        list, (const T *)values.data, (T *)args->out->data);
  });
}
