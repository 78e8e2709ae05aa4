/* Long rows are sorted by CUB's radix sorts, as keys with 32-bit positions. The bound is memory: a
 * pass for each byte of a key, one to make the keys and one to write the results. */
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_segmented_radix_sort.cuh>

#include "kernels/cuda/sorting/rows.cuh"

namespace {

constexpr int THREADS = 256;
constexpr int PER_THREAD = 4;
/* A row of this length fills the GPU by itself. */
constexpr int64_t LONG_ROW = 1 << 20;
/* A segmented sort gives a block to each row, so it needs this many. */
constexpr int64_t MANY_ROWS = 128;
constexpr int64_t MOST_AT_ONCE = 1 << 30;

/* A grid's y is the row. */
template <typename Word>
launch_shape shape_for(const sorted_rows<Word> &rows) {
  return {dim3(blocks_for(rows.length, THREADS * PER_THREAD), (unsigned)rows.count), THREADS};
}

template <typename Body>
DEVICE void for_each_position(uint32_t length, Body body) {
#pragma unroll
  for (int k = 0; k < PER_THREAD; k++)
    if (const uint32_t at = (blockIdx.x * PER_THREAD + k) * THREADS + threadIdx.x; at < length)
      body(at);
}

/* A key that is wider than the element has the row's number above it. `starts` is optional. */
template <typename Word, typename Key>
__global__ void __launch_bounds__(THREADS)
    key_kernel(sorted_rows<Word> rows, Key *__restrict__ keys, uint32_t *__restrict__ positions,
               int *starts) {
  await_earlier_kernels();
  const int64_t start = (int64_t)blockIdx.y * rows.length;
  Key above = 0;
  if constexpr (sizeof(Key) > sizeof(Word))
    above = (Key)((Key)blockIdx.y << 8 * sizeof(Word));
  for_each_position(rows.length, [&](uint32_t at) {
    keys[start + at] = above | rows.order.key(__ldg(&rows.in[start + at]));
    positions[start + at] = at;
  });
  if (starts && blockIdx.x == 0 && threadIdx.x == 0) {
    starts[blockIdx.y + 1] = (int)(start + rows.length);
    if (blockIdx.y == 0)
      starts[0] = 0;
  }
}

template <typename Word, typename Key>
__global__ void __launch_bounds__(THREADS)
    write_kernel(sorted_rows<Word> rows, const Key *keys, const uint32_t *positions) {
  await_earlier_kernels();
  const int64_t start = (int64_t)blockIdx.y * rows.length;
  for_each_position(rows.length, [&](uint32_t at) {
    rows.write(start, at, (Word)__ldg(&keys[start + at]), __ldg(&positions[start + at]));
  });
}

/* Sorts each row by itself if `Segmented`, and otherwise all as one list. */
template <typename Key, bool Segmented, typename Word>
bool sort_at_once(const sorted_rows<Word> &rows) {
  const int total = (int)(rows.count * rows.length);
  const size_t half = (size_t)ceil_div(total, THREADS) * THREADS;
  const workspace memory(2 * half * (sizeof(Key) + sizeof(uint32_t)) +
                         (rows.count + 1) * sizeof(int));
  if (!memory)
    return false;
  Key *first_key = memory.data<Key>();
  uint32_t *first_position = (uint32_t *)(first_key + 2 * half);
  int *starts = Segmented ? (int *)(first_position + 2 * half) : nullptr;
  cub::DoubleBuffer<Key> keys(first_key, first_key + half);
  cub::DoubleBuffer<uint32_t> positions(first_position, first_position + half);
  int bits = 8 * sizeof(Word);
  for (int64_t numbered = 1; !Segmented && numbered < rows.count; numbered *= 2)
    bits++;
  size_t bytes = 0;
  const auto sort = [&](void *spare) {
    if constexpr (Segmented)
      return cub::DeviceSegmentedRadixSort::SortPairs(spare, bytes, keys, positions, total,
                                                      (int)rows.count, starts, starts + 1, 0, bits,
                                                      gpu.stream);
    else
      return cub::DeviceRadixSort::SortPairs(spare, bytes, keys, positions, total, 0, bits,
                                             gpu.stream);
  };
  if (!cuda_ok(sort(nullptr), "sort"))
    return false;
  const workspace spare(bytes + 1);
  if (!spare)
    return false;
  enqueue(key_kernel<Word, Key>, shape_for(rows), rows, first_key, first_position, starts);
  if (!cuda_ok(sort(spare.data()), "sort"))
    return false;
  enqueue(write_kernel<Word, Key>, shape_for(rows), rows, (const Key *)keys.Current(),
          (const uint32_t *)positions.Current());
  return true;
}

template <typename Word>
bool sort_some(const sorted_rows<Word> &rows) {
  using Narrow = std::conditional_t<sizeof(Word) == 1, uint16_t, Word>;
  if (rows.count == 1)
    return sort_at_once<Narrow, false>(rows);
  /* Narrower keys take few passes even with the row's number among them. */
  if constexpr (sizeof(Word) < sizeof(uint32_t)) {
    return sort_at_once<uint32_t, false>(rows);
  } else {
    if constexpr (sizeof(Word) == sizeof(uint32_t))
      if (rows.count < MANY_ROWS)
        return sort_at_once<uint64_t, false>(rows);
    return sort_at_once<Word, true>(rows);
  }
}

} // namespace

void cuda_sort(const sort_args *args) {
  const int64_t length = args->in->shape.dims[1];
  if (array_count(args->in) == 0)
    return;
  if (length <= LONGEST_SHORT_ROW)
    return sort_short_rows(args);
  /* A grid's y, and the row's number in a key, have 16 bits. */
  const int64_t step = length >= LONG_ROW ? 1 : min64(MOST_AT_ONCE / length, UINT16_MAX);
  dispatch_size(gt_dtype_size(args->in->dtype), [&](auto zero) {
    sorted_rows<decltype(zero)> rows(args);
    for (int64_t left = rows.count; left > 0; left -= rows.count) {
      rows.count = min64(left, step);
      if (!sort_some(rows))
        return;
      rows.values += rows.count * length;
      rows.indices += rows.count * length;
      rows.in += rows.count * length;
    }
  });
}
