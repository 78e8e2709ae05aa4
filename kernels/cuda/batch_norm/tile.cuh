/* A block's part of a sweep. A thread keeps to one vector of N channels, and the slabs take rows in
 * turn, so the whole grid moves through memory together. The first threads of a block also each own
 * one of the tile's channels, whose sums and coefficients they work out. */
#ifndef KERNELS_CUDA_BATCH_NORM_TILE_CUH
#define KERNELS_CUDA_BATCH_NORM_TILE_CUH

#include "kernels/cuda/batch_norm/sweep.cuh"
#include "kernels/cuda/common/enqueue.cuh"

template <typename C>
struct sum_pair {
  C first, second;
};

template <typename C, int N>
struct tile {
  static constexpr int MOST_CHANNELS = N == 1 ? WARP_THREADS : MOST_TILE_CHANNELS;

  const sweep_stage &stage;
  int lane, block_row, block_rows;
  int64_t column, channel; /* the first of this thread's vector, and the one that it owns */
  bool has_column, owns_channel;

  DEVICE explicit tile(const sweep_stage &given) : stage(given) {
    const int lane_bits = __ffs(stage.lanes) - 1;
    const int64_t first = (int64_t)blockIdx.x * stage.lanes * N;
    lane = threadIdx.x & (stage.lanes - 1);
    block_row = threadIdx.x >> lane_bits;
    block_rows = blockDim.x >> lane_bits;
    column = first + lane * N;
    channel = first + threadIdx.x;
    has_column = column < stage.channels;
    owns_channel = threadIdx.x < stage.lanes * N && channel < stage.channels;
#if __CUDA_ARCH__ >= 900
    if (stage.clustered)
      __cluster_barrier_arrive_relaxed(); /* so that no block writes to one that has yet to start */
#endif
    await_earlier_kernels();
#if __CUDA_ARCH__ >= 900
    if (stage.hands_over)
      cudaTriggerProgrammaticLaunchCompletion();
#endif
  }

  /* One block of each tile writes what belongs to a channel. */
  DEVICE bool writes_channel() const {
    return owns_channel && blockIdx.y == 0;
  }

  /* Element [row, this thread's channel] of an optional array. */
  DEVICE C read(const C *values, C absent, int64_t row = 0) const {
    return values && owns_channel ? values[row * stage.channels + channel] : absent;
  }

  DEVICE void write(C *values, C value, int64_t row = 0) const {
    if (values && writes_channel())
      values[row * stage.channels + channel] = value;
  }

  /* Gives each owner its channel's sums, as far as this stage takes them, from each thread's sums
   * over its rows or from the stage before. The whole block calls this. */
  DEVICE sum_pair<C> total(C (&sums)[2][N]) const {
    if (!stage.sums_rows && !stage.partials)
      return {};
    if (stage.partials && has_column)
      add_partials((const C *)stage.partials, sums);
    const sum_pair<C> own = over_block(sums);
    return stage.clustered ? over_cluster(own) : own;
  }

  /* Tells whether the stage ends here. */
  DEVICE bool post(sum_pair<C> sums) const {
    if (stage.posted && owns_channel) {
      C *to = (C *)stage.posted + 2 * blockIdx.y * stage.channels + channel;
      to[0] = sums.first;
      to[stage.channels] = sums.second;
    }
    return stage.posted;
  }

  /* Hands each owner's coefficients to the threads of its column. The whole block calls this. */
  template <int COUNT>
  DEVICE void share(const C (&own)[COUNT], C (&to)[COUNT][N]) const {
    alignas(VECTOR_BYTES) __shared__ C shared[COUNT][MOST_CHANNELS];
#pragma unroll
    for (int i = 0; i < COUNT; i++)
      if (threadIdx.x < stage.lanes * N)
        shared[i][threadIdx.x] = own[i];
    __syncthreads();
#pragma unroll
    for (int i = 0; i < COUNT; i++)
      load_vector(&shared[i][lane * N], to[i]);
  }

private:
  DEVICE void add_partials(const C *partials, C (&sums)[2][N]) const {
#pragma unroll 4
    for (int slab = block_row; slab < stage.partial_count; slab += block_rows) {
#pragma unroll
      for (int k = 0; k < 2; k++) {
        C terms[N];
        load_vector(partials + (2 * slab + k) * stage.channels + column, terms);
#pragma unroll
        for (int i = 0; i < N; i++)
          sums[k][i] += terms[i];
      }
    }
  }

  DEVICE sum_pair<C> over_block(C (&sums)[2][N]) const {
    alignas(VECTOR_BYTES) __shared__ C of_warp[MOST_SWEEP_THREADS / WARP_THREADS][2][MOST_CHANNELS];
#pragma unroll 1
    for (int distance = stage.lanes; distance < WARP_THREADS; distance *= 2) {
#pragma unroll
      for (int i = 0; i < 2 * N; i++)
        sums[i / N][i % N] += __shfl_xor_sync(ALL_LANES, sums[i / N][i % N], distance);
    }
    if (threadIdx.x % WARP_THREADS < stage.lanes) {
      store_vector(&of_warp[threadIdx.x / WARP_THREADS][0][lane * N], sums[0]);
      store_vector(&of_warp[threadIdx.x / WARP_THREADS][1][lane * N], sums[1]);
    }
    __syncthreads();
    sum_pair<C> own = {};
#pragma unroll 4
    for (int warp = 0; owns_channel && warp < blockDim.x / WARP_THREADS; warp++) {
      own.first += of_warp[warp][0][threadIdx.x];
      own.second += of_warp[warp][1][threadIdx.x];
    }
    return own;
  }

  /* Each block writes its sums into every block's shared memory, and all add them in one order. */
  DEVICE sum_pair<C> over_cluster(sum_pair<C> own) const {
    sum_pair<C> all = {};
#if __CUDA_ARCH__ >= 900
    __shared__ sum_pair<C> of_slab[MOST_CLUSTER_SLABS][MOST_CLUSTER_CHANNELS];
    __cluster_barrier_wait();
    for (int slab = 0; owns_channel && slab < gridDim.y; slab++)
      *(sum_pair<C> *)__cluster_map_shared_rank(&of_slab[blockIdx.y][threadIdx.x], slab) = own;
    __cluster_barrier_arrive();
    __cluster_barrier_wait();
    for (int slab = 0; owns_channel && slab < gridDim.y; slab++) {
      all.first += of_slab[slab][threadIdx.x].first;
      all.second += of_slab[slab][threadIdx.x].second;
    }
#endif
    return all;
  }
};

/* Sums run backwards and results forwards. Each pass then starts on what the kernel or pass before
 * it left in the cache. `none` visits no row. */
enum class row_order { none, forwards, backwards };

/* A pass over a thread's rows, with BATCH loads in flight. The first of them start when it is made,
 * so other work can hide the wait. `Inputs` is what load(at) gives, where `at` counts vectors. */
template <int BATCH, typename Inputs>
class row_pass {
public:
  template <typename C, int N, typename Load>
  DEVICE row_pass(const tile<C, N> &t, row_order order, Load load) {
    const int first = blockIdx.y * t.block_rows + t.block_row;
    const int64_t row_vectors = (uint64_t)t.stage.channels / N;
    left = t.has_column && order != row_order::none ? t.stage.steps + (first < t.stage.extra) : 0;
    step = gridDim.y * t.block_rows * row_vectors;
    at = first * row_vectors + (uint64_t)t.column / N;
    if (order == row_order::backwards) {
      at += (left - 1) * step;
      step = -step;
    }
    fetch(load);
  }

  /* Calls use(at, load(at)) for each row. */
  template <typename Load, typename Use>
  DEVICE void run(Load load, Use use) {
#pragma unroll 1
    while (true) {
#pragma unroll
      for (int i = 0; i < BATCH; i++)
        if (i < left)
          use(at + i * step, held[i]);
      left -= BATCH;
      at += BATCH * step;
      if (left <= 0)
        return;
      fetch(load);
    }
  }

private:
  template <typename Load>
  DEVICE void fetch(Load load) {
#pragma unroll
    for (int i = 0; i < BATCH; i++)
      if (i < left)
        held[i] = load(at + i * step);
  }

  Inputs held[BATCH];
  int64_t at, step;
  int left;
};

#endif
