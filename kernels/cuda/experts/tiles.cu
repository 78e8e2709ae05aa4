#include "kernels/cuda/experts/tiles.cuh"

#include "kernels/cuda/common/enqueue.cuh"

namespace {

constexpr int THREADS = 256;

struct tiling {
  int tile_rows;
  int tiles_in_matrix; /* down the result of a group of terms, or 0 for groups of rows */
  bool zeros_rest, accumulate;

  DEVICE int tiles_down(int rows, bool is_group) const {
    if (tiles_in_matrix)
      return is_group && (rows > 0 || !accumulate) ? tiles_in_matrix : 0;
    return is_group || zeros_rest ? rows / tile_rows + (rows % tile_rows > 0) : 0;
  }
};

/* One block checks the ends, and its first warp sums the tiles. The bound is latency. */
__global__ void __launch_bounds__(THREADS)
    table_kernel(tile_table table, row_groups groups, tiling how, fault *faults) {
  await_earlier_kernels();
  bool is_sound = true;
  for (int64_t g = threadIdx.x; g < groups.all_groups; g += THREADS)
    is_sound &= groups_check(&groups, g, faults);
  is_sound = __syncthreads_and(is_sound);
  if (threadIdx.x >= WARP_THREADS)
    return;
  const auto start_of = [&](int s) {
    return (int)(s >= table.segments ? groups.rows
                 : s > 0 && is_sound ? groups_start(&groups, s - 1)
                                     : 0);
  };
  int earlier = 0;
  for (int first = 0; first <= table.segments; first += WARP_THREADS) {
    const int s = first + threadIdx.x;
    const int own = how.tiles_down(start_of(s + 1) - start_of(s), s > 0 && s < table.segments - 1);
    int sum = own;
    for (int distance = 1; distance < WARP_THREADS; distance *= 2) {
      const int below = __shfl_up_sync(ALL_LANES, sum, distance);
      sum += (int)threadIdx.x >= distance ? below : 0;
    }
    if (s <= table.segments) {
      table.starts[s] = start_of(s);
      table.tiles_before[s] = earlier + sum - own;
    }
    earlier += __shfl_sync(ALL_LANES, sum, WARP_THREADS - 1);
  }
  if (threadIdx.x == 0)
    *table.drawn = 0;
}

} // namespace

tile_table make_tile_table(const grouped_job &job, int tile_rows, int tile_columns, void *memory) {
  const int segments = (int)job.groups.groups + 2;
  int *starts = (int *)memory + 1;
  const tile_table table = {starts, starts + segments + 1, (uint32_t *)memory, segments,
                            (int)ceil_div(job.columns(), tile_columns)};
  const tiling how = {tile_rows,
                      job.over_terms ? (int)ceil_div(job.out.shape.dims[1], tile_rows) : 0,
                      job.zeros_rest, job.accumulate};
  enqueue(table_kernel, {1, THREADS}, table, job.groups, how, fault_record(GT_CUDA));
  return table;
}
