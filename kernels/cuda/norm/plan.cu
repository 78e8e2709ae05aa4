#include "kernels/cuda/norm/sums.cuh"

#include "runtime/cache.h"

#include <numeric>

namespace {

constexpr int BLOCK_THREADS = 256; /* unless one team needs more */
constexpr int MOST_CLUSTER_BLOCKS = 16;
constexpr int PLAN_CAPACITY = 256;
/* Shared memory that is not the tiles themselves is never more than this. */
constexpr int SPARE_SHARED_BYTES = 11 * 1024;
/* What a thread should have on its way to cover the latency of memory. */
constexpr int BYTES_IN_FLIGHT = 96;
/* A team of fewer threads writes runs that are too short. */
constexpr int FEWEST_GOOD_LANES = 4;
/* A thread's fixed work for each row, as a number of elements. */
constexpr int ROW_OVERHEAD = 8;

struct plan_key {
  const norm_family *family;
  int64_t columns, column_bytes;
};

struct row_split {
  const width_class *width;
  int slices, lanes;

  int64_t cost() const {
    return (int64_t)slices * lanes * (width->elements + ROW_OVERHEAD);
  }
};

size_t sums_bytes(bool is_f64) {
  return is_f64 ? sizeof(row_sums<double>) : sizeof(row_sums<float>);
}

row_split split_row(const plan_key &key, const width_class *width) {
  const int pack = key.family->pack_elements;
  const int64_t longest_lead = pack - std::gcd(key.columns, (int64_t)pack);
  const int64_t threads = ceil_div(key.columns + longest_lead, width->elements);
  const int64_t two_stages = 2 * width->elements * key.column_bytes * WARP_THREADS;
  const int64_t most_warps = min64(width->most_threads / WARP_THREADS,
                                   (gpu.shared_bytes_per_block - SPARE_SHARED_BYTES) / two_stages);
  if (threads <= WARP_THREADS)
    return {width, 1, power_of_two_for(threads, WARP_THREADS)};
  const int64_t warps = ceil_div(threads, WARP_THREADS);
  const int64_t slices = ceil_div(warps, most_warps);
  return {width, (int)slices, (int)ceil_div(warps, slices) * WARP_THREADS};
}

row_split best_split(const plan_key &key) {
  row_split best = split_row(key, key.family->classes);
  for (const width_class &width : key.family->classes) {
    if (!width.kernel)
      break;
    const row_split split = split_row(key, &width);
    if (split.lanes >= FEWEST_GOOD_LANES && split.cost() < best.cost())
      best = split;
  }
  return best;
}

/* `cluster` must outlive the result. */
cudaLaunchConfig_t configure(const norm_plan &plan, cudaLaunchAttribute *cluster) {
  cluster->id = cudaLaunchAttributeClusterDimension;
  cluster->val.clusterDim = {(unsigned)plan.slices, 1, 1};
  return {dim3(plan.slices, plan.height),
          dim3(plan.tiling.teams * plan.tiling.lanes),
          (size_t)plan.shared_bytes,
          gpu.stream,
          cluster,
          plan.tiling.exchange == slice_exchange::cluster};
}

/* Zero if the device, or the code that it was given, cannot run clusters of this size. */
int resident_clusters(const norm_plan &plan) {
  cudaLaunchAttribute cluster;
  const cudaLaunchConfig_t config = configure(plan, &cluster);
  cudaFuncAttributes attributes;
  int clusters = 0;
  if (cudaFuncGetAttributes(&attributes, plan.kernel) || attributes.ptxVersion < 90 ||
      cudaFuncSetAttribute(plan.kernel, cudaFuncAttributeNonPortableClusterSizeAllowed, 1) ||
      cudaOccupancyMaxActiveClusters(&clusters, plan.kernel, &config))
    cudaGetLastError();
  return clusters;
}

/* Chooses how slices exchange sums, and makes the grid as tall as can be resident. */
bool fill_device(norm_plan *plan) {
  norm_tiling &tiling = plan->tiling;
  int blocks = 0;
  if (!cuda_ok(cudaFuncSetAttribute(plan->kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                    gpu.shared_bytes_per_block),
               "norm") ||
      !cuda_ok(cudaOccupancyMaxActiveBlocksPerMultiprocessor(
                   &blocks, plan->kernel, tiling.teams * tiling.lanes, plan->shared_bytes),
               "norm"))
    return false;
  plan->height = (int)max64(blocks * gpu.multiprocessors / plan->slices, 1);
  if (tiling.exchange == slice_exchange::cluster) {
    const int clusters = resident_clusters(*plan);
    if (clusters > 0)
      plan->height = clusters;
    else
      tiling.exchange = slice_exchange::publish;
  }
  plan->height = (int)max64(plan->height / plan->height_unit, 1) * plan->height_unit;
  return true;
}

bool make_plan(const plan_key &key, norm_plan *plan) {
  const row_split split = best_split(key);
  const int thread_bytes = split.width->elements * (int)key.column_bytes;
  const int room = gpu.shared_bytes_per_block - SPARE_SHARED_BYTES;
  const int block_threads = (int)min64(BLOCK_THREADS, room / (2 * thread_bytes) & -WARP_THREADS);
  const int teams = split.slices > 1 ? 1 : (int)max64(block_threads / split.lanes, 1);
  const int threads = teams * split.lanes;
  const int stages = (int)min64(min64(1 + ceil_div(BYTES_IN_FLIGHT, thread_bytes), MOST_STAGES),
                                room / (threads * thread_bytes));
  const bool may_cluster = split.slices <= MOST_CLUSTER_BLOCKS && !key.family->is_f64;
  const int posted_sums = 2 * (may_cluster ? split.slices : 1) * threads / WARP_THREADS;

  *plan = {};
  plan->tiling.columns = key.columns;
  plan->tiling.lanes = split.lanes;
  plan->tiling.teams = teams;
  plan->tiling.stages = stages;
  plan->tiling.stage_bytes = threads * thread_bytes + (MOST_STAGED_ARRAYS + 1) * TILE_MARGIN_BYTES;
  if (split.slices > 1)
    plan->tiling.exchange = may_cluster ? slice_exchange::cluster : slice_exchange::publish;
  plan->kernel = split.width->kernel;
  plan->slices = split.slices;
  plan->is_f64 = key.family->is_f64;
  plan->shared_bytes = stages * plan->tiling.stage_bytes + BARRIER_BYTES +
                       posted_sums * (int)sums_bytes(plan->is_f64);
  plan->height_unit =
      vector_width<f16> / (int)std::gcd(teams * key.columns, (int64_t)vector_width<f16>);
  return fill_device(plan);
}

/* A warp for each row puts the total of its published sums in place of the first. It moves 16 bytes
 * for every few hundred elements of the row, so it is bound by latency. */
template <typename C>
__global__ void merge_published(row_sums<C> *sums, int count, int64_t rows) {
  for (int64_t row = blockIdx.x; row < rows; row += gridDim.x) {
    const row_sums<C> total = merge_sums(sums + row * count, count);
    __syncwarp();
    if (threadIdx.x == 0)
      sums[row * count] = total;
  }
}

bool launch(const norm_plan &plan, norm_tiling tiling, void *arrays) {
  cudaLaunchAttribute cluster;
  const cudaLaunchConfig_t config = configure(plan, &cluster);
  void *arguments[] = {&tiling, arrays};
  return cuda_ok(cudaLaunchKernelExC(&config, plan.kernel, arguments), "norm");
}

bool launch_twice(const norm_plan &plan, void *arrays) {
  norm_tiling tiling = plan.tiling;
  const int count = plan.slices * (tiling.lanes / WARP_THREADS);
  const workspace sums(tiling.rows * count * sums_bytes(plan.is_f64));
  if (!sums)
    return false;
  tiling.sums = sums.data();
  if (!launch(plan, tiling, arrays))
    return false;
  const auto merge = [&](auto *typed) {
    merge_published<<<blocks_for(tiling.rows), WARP_THREADS, 0, gpu.stream>>>(typed, count,
                                                                              tiling.rows);
  };
  if (plan.is_f64)
    merge(sums.data<row_sums<double>>());
  else
    merge(sums.data<row_sums<float>>());
  tiling.exchange = slice_exchange::finish;
  return launch(plan, tiling, arrays);
}

} // namespace

bool norm_plan_for(const norm_family *family, int64_t rows, int64_t columns, int column_bytes,
                   norm_plan *plan) {
  static cache plans = {PLAN_CAPACITY};
  const plan_key key = {family, columns, column_bytes};
  if (const void *known = cache_find(&plans, &key, sizeof key))
    *plan = *(const norm_plan *)known;
  else if (make_plan(key, plan))
    *(norm_plan *)cache_add(&plans, &key, sizeof key, sizeof *plan) = *plan;
  else
    return false;
  plan->tiling.rows = rows;
  plan->height = (int)min64(plan->height, ceil_div(rows, plan->tiling.teams));
  return true;
}

bool norm_launch(const norm_plan &plan, void *arrays) {
  if (plan.tiling.exchange == slice_exchange::publish)
    return launch_twice(plan, arrays);
  return launch(plan, plan.tiling, arrays);
}
