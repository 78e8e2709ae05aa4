/* What the threads of a block of the grouped products on Hopper share (hopper_kernel.cuh). */
#ifndef KERNELS_CUDA_EXPERTS_HOPPER_BLOCK_CUH
#define KERNELS_CUDA_EXPERTS_HOPPER_BLOCK_CUH

#include "kernels/cuda/experts/tiles.cuh"
#include "kernels/cuda/hopper/copies.cuh"
#include "kernels/cuda/hopper/wgmma.cuh"

namespace hopper::grouped {

constexpr int WARPGROUPS = 2, CLUSTER_BLOCKS = 2;
constexpr int TILE_ROWS = WARPGROUPS * GROUP_ROWS, TILE_COLUMNS = 256, SLICE_DEPTH = 64;
constexpr int CLUSTER_ROWS = CLUSTER_BLOCKS * TILE_ROWS;
constexpr int BOX_SIDE = 64; /* of each copy in */
constexpr int STAGES = 4, TASK_STAGES = 2, OUT_STAGES = 2;
constexpr int BLOCK_THREADS = (WARPGROUPS + 1) * GROUP_THREADS;
constexpr int MULTIPLYING_WARPS = WARPGROUPS * GROUP_WARPS;
constexpr int PICKING_WARPS = 2, PICKING_THREADS = PICKING_WARPS * WARP_THREADS;
constexpr int ROW_CHUNKS = PANEL_COLUMNS / CHUNK_COLUMNS;
static_assert(PICKING_THREADS == SWIZZLE_ROWS * ROW_CHUNKS);

enum picked_factor { PICKS_NONE, PICKS_A, PICKS_B };

struct parameters {
  CUtensorMap a, b, out; /* the last counts in 16-bit elements, whatever its dtype */
  tile_table table;
  int slices;      /* with groups of rows */
  int matrix_rows; /* of a group's result, with groups of terms */
  /* The factor whose rows are picked. */
  const char *source;
  const int32_t *picks;
  uint32_t source_row_bytes;
  int source_columns;
  char *out_data;
  int64_t out_row_bytes;
  bool accumulate;
};

struct task {
  int slices; /* negative after the last task */
  int first_term;
  int row, column;         /* of the factors */
  int a_matrix, b_matrix;  /* the last coordinate of each: a group's number, or its first row */
  int out_row, valid_rows; /* the second may exceed a tile's */
  int shares_b;            /* with the cluster's other block; or else it shares a */
};

/* SLICE_DEPTH terms of EXTENT rows of a, or columns of b. */
template <inner_dimension INNER, int EXTENT>
using slice =
    std::conditional_t<INNER == OVER_ROWS, tile<SLICE_DEPTH, EXTENT>, tile<EXTENT, SLICE_DEPTH>>;
using out_panel = tile<GROUP_ROWS, PANEL_COLUMNS>;

/* The groups are terms if `a` is summed over its rows. */
template <inner_dimension A_INNER, inner_dimension B_INNER>
struct block_memory {
  slice<A_INNER, TILE_ROWS> a[STAGES];
  slice<B_INNER, TILE_COLUMNS> b[STAGES];
  out_panel panels[WARPGROUPS][OUT_STAGES];
  pipeline<STAGES> ring;
  pipeline<TASK_STAGES> queue;
  task tasks[TASK_STAGES];
  /* The cluster's first block sends its tickets to the second. The first has the barriers that say
   * "empty", and the second those that say "full". */
  pipeline<TASK_STAGES> mail;
  uint64_t tickets[TASK_STAGES];

  /* Calls body(task, the number of its first slice) for each of the block's tasks. */
  template <bool WHOLE_WARP, typename Body>
  DEVICE void for_tasks(Body body) {
    for (uint32_t number = 0, use = 0;; number++) {
      barrier &read = queue.wait(number);
      task own = tasks[queue.stage(number)];
      if constexpr (WHOLE_WARP) {
        own.slices = uniform(own.slices);
        read.arrive_warp();
      } else {
        read.arrive();
      }
      if (own.slices < 0)
        return;
      body(own, use);
      use += own.slices;
    }
  }
};

/* A cluster's blocks are neighbours in the grid. */
DEVICE int rank_in_cluster() {
  return blockIdx.x % CLUSTER_BLOCKS;
}

} // namespace hopper::grouped

#endif
