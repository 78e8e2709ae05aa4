/* The k best elements lie in the k best vectors, if a vector is as good as its best element and
 * ties go to the earlier. So one pass ranks the vectors, and only k of them are looked into. */
#include "kernels/cuda/reduce/topk_few.h"

#include "kernels/cuda/common/enqueue.cuh"
#include "kernels/cuda/reduce/reducers.cuh"

namespace {

constexpr int RESIDENT_BLOCKS = 4;
constexpr int KEY_SHIFT = 32;
constexpr int LONGEST_LINE = 1 << 30; /* positions are ints */

struct few_problem {
  elements values, in;
  int64_t *indices;
  int64_t lines;
  int length, k;
  team by; /* whole warps */
  bool smallest;
};

/* Higher for a better value. Adding 0 leaves one kind of zero, and one NaN, which is positive. */
DEVICE uint32_t key_of(float x, bool smallest) {
  constexpr uint32_t sign = 0x80000000U;
  const uint32_t bits = __float_as_uint(__fadd_rn(x, 0));
  const uint32_t rising = bits & sign ? ~bits : bits | sign;
  return smallest ? ~rising : rising;
}

/* Higher for a better key, and then for an earlier position. 0 stands for nothing. */
DEVICE uint64_t score_of(uint32_t key, int position) {
  return (uint64_t)key << KEY_SHIFT | ~(uint32_t)position;
}

DEVICE int position_of(uint64_t score) {
  return (int)~(uint32_t)score;
}

/* A warp's k highest scores so far. The whole warp calls each function. */
struct leaders {
  int k;
  uint64_t bar;   /* no score up to this one can be among the final k */
  uint64_t entry; /* lane i has the i-th highest */

  DEVICE void offer(uint64_t score) {
    const int lane = threadIdx.x % WARP_THREADS;
    while (const unsigned waiting = __ballot_sync(ALL_LANES, score > bar)) {
      const int source = __ffs(waiting) - 1;
      const uint64_t newcomer = __shfl_sync(ALL_LANES, score, source);
      const uint64_t above = __shfl_up_sync(ALL_LANES, entry, 1);
      if (newcomer > entry)
        entry = lane == 0 ? newcomer : min(newcomer, above);
      bar = max(bar, __shfl_sync(ALL_LANES, entry, k - 1));
      score = lane == source ? 0 : score;
    }
  }

  /* Each lane is about to offer a score with this key, among others. If many would get in, the k-th
   * of those keys keeps out what would only be pushed out again. */
  DEVICE void raise_bar(uint32_t key) {
    if (__popc(__ballot_sync(ALL_LANES, key > bar >> KEY_SHIFT)) <= k)
      return;
    uint32_t highest = 0;
#pragma unroll 1
    for (int i = 0; i < k; i++) {
      highest = __reduce_max_sync(ALL_LANES, key);
      key = key == highest ? 0 : key;
    }
    bar = max(bar, (uint64_t)highest << KEY_SHIFT);
  }
};

template <typename T>
DEVICE void offer_vectors(leaders &best, const few_problem &p, const T *body, int vectors) {
  constexpr int width = vector_width<T>;
  const int lanes = p.by.lanes();
#pragma unroll 1
  for (int first = p.by.lane(); (first & -WARP_THREADS) < vectors; first += HELD_VECTORS * lanes) {
    const int valid = p.by.batch_size<HELD_VECTORS>(first, vectors);
    held_vectors<T, width> held;
    held.load(p.in, cursor{(char *)body + (int64_t)first * VECTOR_BYTES, lanes * VECTOR_BYTES},
              valid);
    uint32_t keys[HELD_VECTORS];
    uint32_t highest = 0;
    const auto rank = [&](auto better) {
#pragma unroll
      for (int v = 0; v < HELD_VECTORS; v++) {
        float extreme = held.at(v, 0);
#pragma unroll
        for (int j = 1; j < width; j++)
          extreme = better(extreme, held.at(v, j));
        keys[v] = v < valid ? key_of(extreme, p.smallest) : 0;
        highest = max(highest, keys[v]);
      }
    };
    if (p.smallest)
      rank([](float a, float b) { return fminf(a, b); });
    else
      rank([](float a, float b) { return extreme_order<float>::winner(a, b); });
    best.raise_bar(highest);
#pragma unroll
    for (int v = 0; v < HELD_VECTORS; v++)
      best.offer(v < valid ? score_of(keys[v], first + v * lanes) : 0);
  }
}

/* A team for each line. Its first warp gathers what the others found, and finishes. The bound is
 * memory for long lines and a small k, and otherwise the shuffles of `offer`. */
template <typename T>
__global__ void __launch_bounds__(TEAM_BLOCK_THREADS, RESIDENT_BLOCKS)
    topk_few_kernel(const __grid_constant__ few_problem p) {
  constexpr int width = vector_width<T>;
  const int64_t line = p.by.line();
  const int lane = p.by.lane();
  const T *start = (const T *)p.in.data + line * p.length;
  const line_parts<width> parts((uintptr_t)start / sizeof(T), line < p.lines ? p.length : 0);
  leaders vectors = {p.k};
  await_earlier_kernels();
  offer_vectors(vectors, p, start + parts.head, (int)parts.vectors);

  __shared__ uint64_t posted[TEAM_BLOCK_THREADS];
  if (p.by.lanes() > WARP_THREADS) {
    posted[threadIdx.x] = vectors.entry;
    __syncthreads();
  }
  if (lane >= WARP_THREADS || line >= p.lines)
    return;
#pragma unroll 1
  for (int other = WARP_THREADS; other < p.by.lanes(); other += WARP_THREADS)
    vectors.offer(posted[threadIdx.x + other]);

  const bool has_vector = lane < p.k && vectors.entry != 0;
  const int first = parts.head + (has_vector ? position_of(vectors.entry) * width : 0);
  float values[width] = {};
  if (has_vector)
    load_vector(start + first, values);
  leaders best = {p.k, vectors.bar >> KEY_SHIFT << KEY_SHIFT};
#pragma unroll
  for (int j = 0; j < width; j++)
    best.offer(has_vector ? score_of(key_of(values[j], p.smallest), first + j) : 0);
  const int end = (int)parts.position_of_end(lane);
  best.offer(lane < parts.ends ? score_of(key_of(convert<float>(start[end]), p.smallest), end) : 0);

  if (lane < p.k) {
    p.indices[line * p.k + lane] = position_of(best.entry);
    ((T *)p.values.data)[line * p.k + lane] = start[position_of(best.entry)];
  }
}

} // namespace

bool topk_few(const topk_args *args) {
  const dense_lines lines(args->in);
  const int64_t k = args->values->shape.dims[1];
  const gt_dtype dtype = args->in->dtype;
  if (k > WARP_THREADS || lines.inner > 1 || lines.length > LONGEST_LINE ||
      dtype_compute(dtype) != GT_F32)
    return false;
  /* Each warp has its own leaders to keep, so a line gets more only to fill the GPU. */
  const int64_t threads = (int64_t)gpu.multiprocessors * RESIDENT_BLOCKS * TEAM_BLOCK_THREADS;
  const int64_t batches = array_bytes(args->in) / lines.count / (HELD_VECTORS * VECTOR_BYTES);
  const int lanes = power_of_two_for(min64(threads / lines.count, batches), TEAM_BLOCK_THREADS);
  const team by = {__builtin_ctz(max(lanes, WARP_THREADS)), 0};
  const few_problem problem = {elements_of(args->values),
                               elements_of(args->in),
                               (int64_t *)args->indices->data,
                               lines.count,
                               (int)lines.length,
                               (int)k,
                               by,
                               args->smallest};
  auto *kernel = dtype == GT_F32   ? topk_few_kernel<float>
                 : dtype == GT_F16 ? topk_few_kernel<f16>
                                   : topk_few_kernel<bf16>;
  enqueue(kernel, {by.blocks(lines.count), TEAM_BLOCK_THREADS}, problem);
  return true;
}
