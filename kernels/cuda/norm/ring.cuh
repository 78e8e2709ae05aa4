/* The ring of tiles in shared memory, which is filled while earlier tiles are worked on.
 *
 * Shared memory holds the barriers, then the stages of the ring, then the warps' sums. */
#ifndef KERNELS_CUDA_NORM_RING_CUH
#define KERNELS_CUDA_NORM_RING_CUH

#include "kernels/cuda/norm/plan.cuh"

/* A barrier for each stage, and two for the sums. */
constexpr int BARRIER_BYTES = 128;
static_assert((MOST_STAGES + 2) * sizeof(uint64_t) <= BARRIER_BYTES);
/* Room on both sides of each input's tile, for partial packs and for its misalignment. */
constexpr int TILE_MARGIN_BYTES = 128;
constexpr int MOST_STAGED_ARRAYS = 3;

DEVICE char *ring_start() {
  extern __shared__ __align__(BARRIER_BYTES) char shared[];
  return shared + BARRIER_BYTES;
}

DEVICE unsigned shared_address(const void *pointer) {
  return (unsigned)__cvta_generic_to_shared(pointer);
}

DEVICE unsigned barrier_address(int index) {
  return shared_address(ring_start() - BARRIER_BYTES + index * sizeof(uint64_t));
}

DEVICE void barrier_create(int index, int arrivals) {
  asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(barrier_address(index)), "r"(arrivals)
               : "memory");
}

#if __CUDA_ARCH__ >= 900
#define BARRIER_POLL "try_wait"

/* Arrives, and makes this phase also wait for that many bytes. */
DEVICE void barrier_expect(int index, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(barrier_address(index)),
               "r"(bytes)
               : "memory");
}

/* One thread starts the copy engine. */
DEVICE int copying_threads() {
  return 1;
}

DEVICE void start_copy(unsigned to, const char *from, int bytes, int stage) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
          "r"(to),
      "l"(from), "r"(bytes), "r"(barrier_address(stage))
      : "memory");
}

DEVICE void arrive_when_copied(int stage, int bytes) {
  barrier_expect(stage, bytes);
}
#else
#define BARRIER_POLL "test_wait"

DEVICE int copying_threads() {
  return blockDim.x;
}

DEVICE void start_copy(unsigned to, const char *from, int bytes, int) {
#pragma unroll 1
  for (int at = threadIdx.x * VECTOR_BYTES; at < bytes; at += blockDim.x * VECTOR_BYTES)
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to + at), "l"(from + at)
                 : "memory");
}

DEVICE void arrive_when_copied(int stage, int) {
  asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(barrier_address(stage))
               : "memory");
}
#endif

DEVICE void barrier_wait(int index, unsigned parity) {
  for (unsigned done = 0; !done;)
    asm volatile("{\n.reg .pred done;\n"
                 "mbarrier." BARRIER_POLL ".parity.shared.b64 done, [%1], %2;\n"
                 "selp.u32 %0, 1, 0, done;\n}"
                 : "=r"(done)
                 : "r"(barrier_address(index)), "r"(parity)
                 : "memory");
}

/* An input, and its place in each stage. A tile is one run of memory. It is copied in the aligned
 * 16-byte units that it touches. Those never cross a page, so reading all of them cannot fault. */
template <typename T>
struct staged {
  const T *data; /* may be null */
  int tile_offset, own_offset, end;

  /* The grid's stride is a multiple of 16 bytes, so every tile begins as far into a unit. */
  template <typename Columns>
  DEVICE staged(const T *data, int offset, const norm_tiling &tiling, const Columns &mine)
      : data(data) {
    const T *first = data + (int64_t)blockIdx.y * tiling.teams * tiling.columns + mine.slice_start;
    tile_offset = offset + TILE_MARGIN_BYTES;
    own_offset = tile_offset + (int)((uintptr_t)first % VECTOR_BYTES) +
                 (mine.team * mine.slice_width + mine.first) * (int)sizeof(T);
    end = data ? tile_offset + blockDim.x * Columns::ELEMENTS * (int)sizeof(T) : offset;
  }

  /* Starts on `count` elements, and gives the bytes to wait for. */
  DEVICE int fetch(char *stage_start, int stage, int64_t start, int count) const {
    if (!data || count == 0)
      return 0;
    const char *from = (const char *)(data + start);
    const int lead = (int)((uintptr_t)from % VECTOR_BYTES);
    const int bytes = (lead + count * (int)sizeof(T) + VECTOR_BYTES - 1) & -VECTOR_BYTES;
    start_copy(shared_address(stage_start + tile_offset), from - lead, bytes, stage);
    return bytes;
  }
};

/* One thread's part of the tile that has arrived. `in` gives its first pack in an array. */
struct tile_row {
  const char *stage_start;
  int64_t index; /* may be past the last row */
  int64_t element;
  bool exists;

  template <typename T>
  DEVICE const T *in(const staged<T> &input) const {
    return (const T *)(stage_start + input.own_offset);
  }

  template <typename T>
  DEVICE T *in(T *output) const {
    return output + element;
  }
};

/* Calls `prepare` while the first tiles are on their way, then `body` for each of the block's
 * tiles while the next are. All threads make every call. `body` is given the tile and a function, a
 * barrier of the block, which it must call once it has read the tile. */
template <typename Columns, typename Prepare, typename Body, typename... Inputs>
DEVICE void for_each_tile(const norm_tiling &tiling, const Columns &mine, Prepare prepare,
                          Body body, const Inputs &...inputs) {
  const int64_t first_row = (int64_t)blockIdx.y * tiling.teams;
  const int row_stride = gridDim.y * tiling.teams;
  const auto stage_start = [&](int stage) { return ring_start() + stage * tiling.stage_bytes; };
  const auto fetch = [&](int64_t row, int stage) {
    if (threadIdx.x >= copying_threads() || row >= tiling.rows)
      return;
    const int count = (int)min(tiling.rows - row, (int64_t)tiling.teams) * mine.slice_width;
    const int64_t start = row * tiling.columns + mine.slice_start;
    arrive_when_copied(stage, (inputs.fetch(stage_start(stage), stage, start, count) + ...));
  };

  if (threadIdx.x < tiling.stages)
    barrier_create(threadIdx.x, copying_threads());
#if __CUDA_ARCH__ >= 900
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
  __syncthreads();
  await_earlier_kernels();
#pragma unroll 1
  for (int stage = 0; stage < tiling.stages; stage++)
    fetch(first_row + stage * row_stride, stage);
  prepare();

  int stage = 0;
  unsigned parity = 0;
  for (int64_t row = first_row; row < tiling.rows; row += row_stride) {
    const int64_t own = row + mine.team;
    barrier_wait(stage, parity);
    body(tile_row{stage_start(stage), own, own * tiling.columns + (mine.slice_start + mine.first),
                  own < tiling.rows},
         [&] {
           __syncthreads();
           fetch(row + tiling.stages * row_stride, stage);
         });
    if (++stage == tiling.stages) {
      stage = 0;
      parity ^= 1;
    }
  }
}

#endif
