/* Summing over a row that is spread over warps, and perhaps blocks, in a fixed order. */
#ifndef KERNELS_CUDA_NORM_SUMS_CUH
#define KERNELS_CUDA_NORM_SUMS_CUH

#include "kernels/cuda/norm/ring.cuh"

/* Two sums over part of a row. If `count` is not 0, they are of the distances of that many elements
 * from `center`, and of their squares, so a large mean costs the variance no precision. */
template <typename C>
struct alignas(VECTOR_BYTES) row_sums {
  C first, second, count, center;
};

/* Sums each value over groups of `lanes` lanes, or over the warp if that is fewer. */
template <typename... Values>
DEVICE void sum_over_lanes(int lanes, Values &...values) {
  if (lanes >= WARP_THREADS) {
#pragma unroll
    for (int distance = WARP_THREADS / 2; distance > 0; distance /= 2)
      ((values += shuffle_xor(values, distance)), ...);
  } else {
#pragma unroll 1
    for (int distance = 1; distance < lanes; distance *= 2)
      ((values += shuffle_xor(values, distance)), ...);
  }
}

/* Sums about the first part's center. That is the mean of a whole warp's elements, and so close to
 * the row's, in standard deviations. A whole warp calls this, and every lane gets the result. */
template <typename C>
DEVICE row_sums<C> merge_sums(const row_sums<C> *parts, int count) {
  const int lanes = 1 << (WARP_THREADS - __clz(min(count, WARP_THREADS) - 1));
  row_sums<C> total = {0, 0, 0, parts->center};
#pragma unroll 1
  for (int i = threadIdx.x & (lanes - 1); i < count; i += WARP_THREADS) {
    const row_sums<C> part = parts[i];
    const C distance = part.center - total.center;
    total.first += part.first + part.count * distance;
    total.second += part.second + (2 * part.first + part.count * distance) * distance;
  }
  sum_over_lanes(lanes, total.first, total.second);
  return total;
}

template <typename C>
class row_exchange {
public:
  DEVICE row_exchange(const norm_tiling &tiling, int team)
      : tiling(tiling), team_warps(tiling.lanes / WARP_THREADS), team(team) {
  }

  /* Every thread calls this once, before `total`. */
  DEVICE void open() const {
#if __CUDA_ARCH__ >= 900
    if (tiling.exchange != slice_exchange::cluster)
      return;
    if (threadIdx.x < 2)
      barrier_create(MOST_STAGES + threadIdx.x, 1);
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    __syncthreads();
    asm volatile("barrier.cluster.arrive.relaxed;\nbarrier.cluster.wait;" ::: "memory");
#endif
  }

  /* Turns the sums of a warp's part of a row into the whole row's. Every thread calls it once for
   * each tile, and it calls the barrier `release`. Gives false if this launch only publishes them.
   * Two sets of slots are enough: no warp can post round r + 2 until all have posted r + 1, and so
   * have read r. */
  template <typename Release>
  DEVICE bool total(int64_t row, row_sums<C> &sums, Release release) {
    const unsigned warp = threadIdx.x / WARP_THREADS;
    const int count = gridDim.x * team_warps;
    const bool leads = threadIdx.x % WARP_THREADS == 0;
    const bool clustered = tiling.exchange == slice_exchange::cluster;
    const bool in_memory = tiling.exchange >= slice_exchange::publish;
    row_sums<C> *parts = (row_sums<C> *)(ring_start() + tiling.stages * tiling.stage_bytes) +
                         round % 2 * count * tiling.teams;
    if (clustered)
      post_to_cluster(parts + blockIdx.x * team_warps + warp, sums, count);
    else if (team_warps > 1 && !in_memory && leads)
      parts[warp] = sums;
    release();
    if (team_warps <= 1)
      return true;
    if (in_memory) {
      row_sums<C> *published = (row_sums<C> *)tiling.sums + row * count;
      if (tiling.exchange == slice_exchange::finish)
        sums = *published;
      else if (leads)
        published[blockIdx.x * team_warps + warp] = sums;
      return tiling.exchange == slice_exchange::finish;
    }
    if (clustered)
      barrier_wait(MOST_STAGES + round % 2, round / 2 % 2);
    round++;
    sums = merge_sums(parts + team * team_warps, count);
    return true;
  }

private:
  /* Writes `slot` in every block of the cluster, and expects this block's `count` slots. Unlike a
   * cluster barrier, this does not wait for the last tile's stores. */
  DEVICE void post_to_cluster(row_sums<C> *slot, const row_sums<C> &sums, int count) const {
#if __CUDA_ARCH__ >= 900
    if constexpr (std::is_same_v<C, float>) {
      const int barrier = MOST_STAGES + round % 2;
      const unsigned target = threadIdx.x % WARP_THREADS;
      if (threadIdx.x == 0)
        barrier_expect(barrier, count * (int)sizeof sums);
      if (target < gridDim.x)
        asm volatile("{\n.reg .b32 slot, barrier;\n"
                     "mapa.shared::cluster.u32 slot, %0, %2;\n"
                     "mapa.shared::cluster.u32 barrier, %1, %2;\n"
                     "st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.f32"
                     " [slot], {%3, %4, %5, %6}, [barrier];\n}" ::"r"(shared_address(slot)),
                     "r"(barrier_address(barrier)), "r"(target), "f"(sums.first), "f"(sums.second),
                     "f"(sums.count), "f"(sums.center)
                     : "memory");
    }
#endif
  }

  const norm_tiling &tiling;
  const int team_warps, team;
  unsigned round = 0;
};

#endif
