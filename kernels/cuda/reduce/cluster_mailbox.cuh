/* A reduction over the blocks of a cluster, which is the grid's y dimension. It needs sm_90. */
#ifndef KERNELS_CUDA_REDUCE_CLUSTER_MAILBOX_CUH
#define KERNELS_CUDA_REDUCE_CLUSTER_MAILBOX_CUH

#include "kernels/cuda/hopper/pipeline.cuh"
#include "kernels/cuda/reduce/team.cuh"

constexpr int MOST_CLUSTER_BLOCKS = 8;

/* It lies in shared memory, and is used once. A team has at least MOST_CLUSTER_BLOCKS lanes, each
 * of which sends the team's value to one block. The barrier counts the bytes as they arrive, where
 * the cluster's own barrier would need a slow fence. */
template <typename T>
struct cluster_mailbox {
  hopper::barrier full;
  T posted[MOST_CLUSTER_BLOCKS][TEAM_BLOCK_THREADS / MOST_CLUSTER_BLOCKS];

  /* Every thread calls this early, so that `reduce` need not wait for the other blocks to start. */
  DEVICE void open(team by) {
#if __CUDA_ARCH__ >= 900
    if (threadIdx.x == 0) {
      full.initialize(1);
      full.arrive_expecting(gridDim.y * (TEAM_BLOCK_THREADS >> by.lane_bits) * sizeof(T));
      asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    }
    __syncthreads();
    __cluster_barrier_arrive_relaxed();
#endif
  }

  /* Combines the values that this team has in each block, in a fixed order. */
  template <typename Combine>
  DEVICE T reduce(team by, T value, Combine combine) {
#if __CUDA_ARCH__ >= 900
    uint64_t words[sizeof(T) / sizeof(uint64_t)];
    memcpy(words, &value, sizeof value);
    __cluster_barrier_wait();
    if (by.lane() < gridDim.y) {
      const uint32_t barrier = hopper::address_in_block(&full, by.lane());
      uint32_t to = hopper::address_in_block(&posted[blockIdx.y][by.index()], by.lane());
#pragma unroll
      for (const uint64_t word : words) {
        asm volatile(
            "st.async.shared::cluster.mbarrier::complete_tx::bytes.b64 [%0], %1, [%2];" ::"r"(to),
            "l"(word), "r"(barrier)
            : "memory");
        to += sizeof word;
      }
    }
    full.wait(0);
    value = posted[0][by.index()];
#pragma unroll 1
    for (unsigned block = 1; block < gridDim.y; block++)
      value = combine(value, posted[block][by.index()]);
#endif
    return value;
  }
};

#endif
