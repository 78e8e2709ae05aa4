/* Summing over a row that is spread over warps, and perhaps blocks, in a fixed order. */
#ifndef KERNELS_CUDA_NORM_SUMS_CUH
#define KERNELS_CUDA_NORM_SUMS_CUH

#include "kernels/cuda/norm/tile.cuh"

/* Two sums over part of a row. If `count` is not 0, `second` is of the squared distances of that
 * many elements from `center`, their mean, so a large mean costs the variance no precision. */
template <typename C>
struct alignas(VECTOR_BYTES) row_sums {
  C first, second, count, center;
};

/* After the ring, shared memory holds two barriers and two sets of each warp's sums. */
constexpr int BARRIER_BYTES = 2 * sizeof(uint64_t);

/* A whole warp calls this, and every lane gets the result. */
template <typename C>
DEVICE row_sums<C> merge_sums(const row_sums<C> *parts, int count, int64_t columns) {
  const int lanes = 1 << (WARP_THREADS - __clz(min(count, WARP_THREADS) - 1));
  const int lane = threadIdx.x & (lanes - 1);
  row_sums<C> total = {};
#pragma unroll 1
  for (int i = lane; i < count; i += WARP_THREADS)
    total.first += parts[i].first;
  total.first = warp_reduce(total.first, plus{}, lanes);
  total.center = total.first / (C)columns;
#pragma unroll 1
  for (int i = lane; i < count; i += WARP_THREADS) {
    const row_sums<C> part = parts[i];
    const C distance = part.center - total.center;
    total.second += part.second + part.count * distance * distance;
  }
  total.second = warp_reduce(total.second, plus{}, lanes);
  return total;
}

template <typename C>
class row_exchange {
public:
  DEVICE explicit row_exchange(const norm_tiling &tiling) : tiling(tiling) {
  }

  /* Every thread calls this once, before `total`. */
  DEVICE void open() const {
#if __CUDA_ARCH__ >= 900
    if (tiling.exchange != slice_exchange::cluster)
      return;
    if (threadIdx.x < 2)
      asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(barrier(threadIdx.x)) : "memory");
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    __syncwarp();
    asm volatile("barrier.cluster.arrive.relaxed;\nbarrier.cluster.wait;" ::: "memory");
#endif
  }

  /* Turns the sums of a warp's part of a row into the whole row's. Every thread calls it once for
   * each tile. Gives false if this launch only publishes them. */
  DEVICE bool total(const tile_row &row, int team, row_sums<C> &sums) {
    if (tiling.lanes <= WARP_THREADS)
      return true;
    const int warp = threadIdx.x / WARP_THREADS;
    const int team_warps = tiling.lanes / WARP_THREADS;
    const int count = gridDim.x * team_warps;
    const bool leads = threadIdx.x % WARP_THREADS == 0;
    if (tiling.exchange == slice_exchange::publish) {
      if (leads)
        ((row_sums<C> *)tiling.sums)[row.index * count + blockIdx.x * team_warps + warp] = sums;
      return false;
    }
    if (tiling.exchange == slice_exchange::finish) {
      sums = ((const row_sums<C> *)tiling.sums)[row.index * count];
      return true;
    }
    row_sums<C> *parts = (row_sums<C> *)(base() + BARRIER_BYTES);
    if (tiling.exchange == slice_exchange::cluster) {
      parts += round % 2 * count;
      post_to_cluster(parts + blockIdx.x * team_warps + warp, sums, count);
    } else {
      if (leads)
        parts[warp] = sums;
      __syncthreads();
      parts += team * team_warps;
    }
    sums = merge_sums(parts, count, tiling.columns);
    return true;
  }

private:
  DEVICE char *base() const {
    return norm_shared() + tiling.stages * tiling.stage_bytes;
  }

  DEVICE unsigned barrier(unsigned which) const {
    return shared_address(base() + which * sizeof(uint64_t));
  }

  /* Writes `slot` in every block of the cluster, and waits for this block's `count` slots. Unlike
   * a cluster barrier, this does not wait for the last tile's stores. Two sets of slots are enough:
   * no warp can post round r + 2 until all have posted r + 1, and so have read r. */
  DEVICE void post_to_cluster(row_sums<C> *slot, const row_sums<C> &sums, int count) {
#if __CUDA_ARCH__ >= 900
    if constexpr (std::is_same_v<C, float>) {
      const unsigned arrivals = barrier(round % 2);
      const unsigned target = threadIdx.x % WARP_THREADS;
      if (threadIdx.x == 0)
        asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(arrivals),
                     "r"(count * (int)sizeof sums)
                     : "memory");
      if (target < gridDim.x)
        asm volatile("{\n.reg .b32 slot, arrivals;\n"
                     "mapa.shared::cluster.u32 slot, %0, %2;\n"
                     "mapa.shared::cluster.u32 arrivals, %1, %2;\n"
                     "st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.f32"
                     " [slot], {%3, %4, %5, %6}, [arrivals];\n}" ::"r"(shared_address(slot)),
                     "r"(arrivals), "r"(target), "f"(sums.first), "f"(sums.second), "f"(sums.count),
                     "f"(sums.center)
                     : "memory");
      for (unsigned done = 0; !done;)
        asm volatile("{\n.reg .pred done;\n"
                     "mbarrier.try_wait.parity.shared::cta.b64 done, [%1], %2;\n"
                     "selp.u32 %0, 1, 0, done;\n}"
                     : "=r"(done)
                     : "r"(arrivals), "r"(round / 2 % 2)
                     : "memory");
      round++;
    }
#endif
  }

  const norm_tiling &tiling;
  unsigned round = 0;
};

#endif
