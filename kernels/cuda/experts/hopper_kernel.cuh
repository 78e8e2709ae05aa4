/* The grouped products on Hopper. They are bound by the tensor cores.
 *
 * A block stays resident, and takes one [128, 256] tile of the result after another. Two warpgroups
 * multiply 64 rows each. In the third, one thread draws tiles from a counter, and one for each
 * factor copies its slices into a ring, or two warps do if its rows are picked. The two blocks of a
 * cluster have neighbouring tiles of one group, and so share a factor.
 *
 * With groups of rows, a group's last tile reads on into the next group, and stores only its own
 * rows. With groups of terms, slices are aligned to the group's end. The first then begins at a
 * negative position, where the copies give zeros. */
#ifndef KERNELS_CUDA_EXPERTS_HOPPER_KERNEL_CUH
#define KERNELS_CUDA_EXPERTS_HOPPER_KERNEL_CUH

#include "kernels/cuda/experts/hopper_loading.cuh"
#include "kernels/cuda/experts/hopper_storing.cuh"

namespace hopper::grouped {

constexpr int DRAWING_WARP = MULTIPLYING_WARPS, COPYING_WARP = DRAWING_WARP + 1;
constexpr int MULTIPLYING_REGISTERS = 224, LOADING_REGISTERS = 56;
constexpr int SLICES_BETWEEN_ROUNDS = 2;

/* A warpgroup with no rows in a tile leaves the tensor cores to the other. */
template <typename T, typename Out, inner_dimension A_INNER, inner_dimension B_INNER>
DEVICE void multiply_tiles(const parameters &p, block_memory<A_INNER, B_INNER> &memory, int half) {
  /* A lane for each block of the cluster tells it that this warp has read a stage. */
  const bool tells = lane_index() < CLUSTER_BLOCKS;
  const uint32_t empty = address_in_block(memory.ring.empty, tells ? lane_index() : 0);
  const auto release = [&](uint32_t use, bool is_due) {
    arrive_at(empty + memory.ring.stage(use) * (uint32_t)sizeof(barrier), tells && is_due);
  };
  outgoing_rows<Out> outgoing;
  memory.template for_tasks<true>([&](const task &t, uint32_t first_use) {
    if (uniform(t.valid_rows) <= half * GROUP_ROWS) {
      outgoing.send_rest(p, memory.panels[half]);
      for (uint32_t use = first_use; use != first_use + t.slices; use++) {
        memory.ring.wait(use);
        release(use, true);
      }
      return;
    }
    accumulator<TILE_COLUMNS> sums;
    sums.clear();
    sums.pin();
    int i = 0;
    const auto multiply_until = [&](int end) {
#pragma unroll 1
      for (; i < end; i++) {
        const uint32_t use = first_use + i;
        const auto a = summed<A_INNER>(memory.a[memory.ring.stage(use)], half * GROUP_ROWS);
        const auto b = summed<B_INNER>(memory.b[memory.ring.stage(use)]);
        memory.ring.wait(use);
        begin_product();
#pragma unroll
        for (int step = 0; step < SLICE_DEPTH / STEP_DEPTH; step++)
          multiply_step<T, TILE_COLUMNS, true, A_INNER, B_INNER>(sums, a.descriptor(step),
                                                                 b.descriptor(step));
        commit_product();
        finish_products<1>();
        release(use - 1, i > 0);
      }
    };
#pragma unroll
    for (int round = 0; round < outgoing.ROUNDS; round++) {
      multiply_until(min(t.slices, (round + 1) * SLICES_BETWEEN_ROUNDS));
      outgoing.send_round(p, memory.panels[half], round);
    }
    multiply_until(t.slices);
    finish_products<0>(sums);
    release(first_use + i - 1, i > 0);
    outgoing.take(p, memory.panels[half], t, sums);
  });
  outgoing.send_rest(p, memory.panels[half]);
  reclaim_strips<0>();
}

template <typename T, typename Out, inner_dimension A_INNER, inner_dimension B_INNER,
          picked_factor PICKS>
__global__ void __launch_bounds__(launch_bound(BLOCK_THREADS), 1)
    grouped_kernel(const __grid_constant__ parameters p) {
  if constexpr (COMPILING_FOR_HOPPER) {
    auto &memory = shared_memory<block_memory<A_INNER, B_INNER>>();
    const int warp = uniform((int)threadIdx.x / WARP_THREADS);
    if (threadIdx.x == 0) {
      memory.ring.initialize(1 + (PICKS ? PICKING_THREADS : 1), CLUSTER_BLOCKS * MULTIPLYING_WARPS);
      memory.queue.initialize(1, MULTIPLYING_WARPS + 1 + (PICKS ? PICKING_WARPS : 1));
      memory.mail.initialize(1, 1);
    }
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    cluster_synchronize();
    await_earlier_kernels();
    if (warp < MULTIPLYING_WARPS) {
      grow_registers<MULTIPLYING_REGISTERS>();
      multiply_tiles<T, Out>(p, memory, warp / GROUP_WARPS);
      cluster_synchronize(); /* the other block may still be releasing this one's stages */
    } else {
      shrink_registers<LOADING_REGISTERS>();
      if (warp == DRAWING_WARP) {
        if (is_elected())
          draw_tasks<A_INNER == OVER_ROWS>(p, memory);
      } else if (PICKS != PICKS_B && warp == COPYING_WARP) {
        copy_factor<true, B_INNER>(p.b, memory, memory.b);
      } else if (PICKS != PICKS_A && warp == COPYING_WARP + (PICKS == PICKS_NONE)) {
        copy_factor<false, A_INNER>(p.a, memory, memory.a);
      } else if constexpr (PICKS != PICKS_NONE) {
        if constexpr (A_INNER == OVER_COLUMNS)
          pick_rows(p, memory);
        else if constexpr (PICKS == PICKS_A)
          pick_terms<PICKS>(p, memory, memory.a);
        else
          pick_terms<PICKS>(p, memory, memory.b);
        asm volatile("cp.async.wait_all;" ::: "memory");
      }
      cluster_synchronize();
    }
  }
}

} // namespace hopper::grouped

#endif
