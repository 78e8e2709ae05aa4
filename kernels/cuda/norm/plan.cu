#include "kernels/cuda/norm/sums.cuh"

#include "runtime/cache.h"
#include "runtime/settings.h"
#include "runtime/sharing.h"

#include <algorithm>
#include <numeric>

namespace {

constexpr int BLOCK_THREADS = 128; /* unless one team needs more */
constexpr int MOST_CLUSTER_BLOCKS = 16;
constexpr int MOST_HEIGHT = 65535;
constexpr int PLAN_CAPACITY = 256;
/* Shared memory that is not the tiles themselves is never more than this. */
constexpr int SPARE_SHARED_BYTES = 11 * 1024;
/* What a thread should have on its way to cover the latency of memory. */
constexpr int BYTES_IN_FLIGHT = 96;
/* A team whose packs make up a shorter run than this writes badly. */
constexpr int SHORTEST_GOOD_RUN = 32;
/* The time that a tile takes, in units of one element of a thread: its fixed part, what slices add
 * and what each of their warps adds. Beyond FREE_WARPS on a multiprocessor, warps slow each other.
 */
constexpr double TILE_OVERHEAD = 32;
constexpr double CLUSTER_OVERHEAD = 4;
constexpr double CLUSTER_WARP_OVERHEAD = 0.7;
constexpr double FREE_WARPS = 14;
/* About what a norm reads in a second, beside what it writes. */
constexpr double BYTES_PER_SECOND = 1.5e12;

struct plan_key {
  const norm_family *family;
  int64_t columns, column_bytes;
};

struct row_split {
  const width_class *width;
  int slices, lanes;
};

size_t sums_bytes(bool is_f64) {
  return is_f64 ? sizeof(row_sums<double>) : sizeof(row_sums<float>);
}

/* Into that many slices, or as few more as fit. */
row_split split_row(const plan_key &key, const width_class *width, int64_t slices) {
  const int pack = key.family->pack_elements;
  const int64_t longest_lead = pack - std::gcd(key.columns, (int64_t)pack);
  const int64_t threads = ceil_div(key.columns + longest_lead, width->elements);
  const int64_t two_stages = 2 * width->elements * key.column_bytes * WARP_THREADS;
  const int64_t most_warps = min64(width->most_threads / WARP_THREADS,
                                   (gpu.shared_bytes_per_block - SPARE_SHARED_BYTES) / two_stages);
  if (threads <= WARP_THREADS)
    return {width, 1, power_of_two_for(threads, WARP_THREADS)};
  const int64_t warps = ceil_div(threads, WARP_THREADS);
  const int64_t slice_warps = ceil_div(warps, max64(slices, ceil_div(warps, most_warps)));
  return {width, (int)ceil_div(warps, slice_warps), (int)slice_warps * WARP_THREADS};
}

/* `attributes` must outlive the result. */
cudaLaunchConfig_t configure(const norm_plan &plan, cudaLaunchAttribute (&attributes)[2]) {
  attributes[0].id = cudaLaunchAttributeProgrammaticStreamSerialization;
  attributes[0].val.programmaticStreamSerializationAllowed = plan.overlaps;
  attributes[1].id = cudaLaunchAttributeClusterDimension;
  attributes[1].val.clusterDim = {(unsigned)plan.slices, 1, 1};
  return {dim3(plan.slices, plan.height),
          dim3(plan.tiling.teams * plan.tiling.lanes),
          (size_t)plan.shared_bytes,
          gpu.stream,
          attributes,
          plan.tiling.exchange == slice_exchange::cluster ? 2U : plan.overlaps};
}

/* Zero if the device, or the code that it was given, cannot run clusters of this size. */
int resident_clusters(const norm_plan &plan) {
  cudaLaunchAttribute how[2];
  const cudaLaunchConfig_t config = configure(plan, how);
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

bool plan_split(const plan_key &key, const row_split &split, norm_plan *plan) {
  const int thread_bytes = split.width->elements * (int)key.column_bytes;
  const int room = gpu.shared_bytes_per_block - SPARE_SHARED_BYTES;
  const int block_threads = (int)min64(BLOCK_THREADS, room / (2 * thread_bytes) & -WARP_THREADS);
  const int teams = split.slices > 1 ? 1 : (int)max64(block_threads / split.lanes, 1);
  const int threads = teams * split.lanes;
  const int stages =
      (int)min64(std::clamp<int64_t>(ceil_div(BYTES_IN_FLIGHT, thread_bytes), 2, MOST_STAGES),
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

/* An estimate of the rows that the device gets through in a unit of time. */
double speed_of(const norm_plan &plan, const width_class &width) {
  const norm_tiling &tiling = plan.tiling;
  const double rows = (double)plan.height * tiling.teams;
  const int row_warps = plan.slices * tiling.lanes / WARP_THREADS;
  const double warps = rows * plan.slices * tiling.lanes / WARP_THREADS / gpu.multiprocessors;
  const double exchange =
      plan.slices > 1 ? CLUSTER_OVERHEAD + CLUSTER_WARP_OVERHEAD * row_warps : 0;
  const double time = width.elements + TILE_OVERHEAD + exchange;
  const int launches = tiling.exchange == slice_exchange::publish ? 2 : 1;
  return rows / (launches * time * std::max(warps / FREE_WARPS, 1.0));
}

/* Narrow slices let several blocks share a multiprocessor, and hide each other's barriers. */
bool make_plan(const plan_key &key, norm_plan *best) {
  double best_speed = 0;
  for (const width_class &width : key.family->classes) {
    for (int slices = 1; width.kernel && slices <= MOST_CLUSTER_BLOCKS; slices++) {
      const row_split split = split_row(key, &width, slices);
      if ((slices > 1 && split.lanes < BLOCK_THREADS) ||
          (best_speed > 0 && split.lanes * key.family->pack_elements < SHORTEST_GOOD_RUN))
        break;
      norm_plan plan;
      if (!plan_split(key, split, &plan))
        return false;
      if (const double speed = speed_of(plan, width); speed > best_speed) {
        best_speed = speed;
        *best = plan;
      }
      slices = std::max(slices, split.slices);
    }
  }
  best->overlaps = kernels_await(best->kernel);
  return true;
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
  cudaLaunchAttribute how[2];
  const cudaLaunchConfig_t config = configure(plan, how);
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

/* A resident block that a collective kept from its SM would do its whole share late, and memory can
 * be kept busy from fewer SMs. The height decides the order in which columns are summed. */
void leave_room_for_collectives(norm_plan *plan, int column_bytes) {
  const double bytes = (double)plan->tiling.rows * (double)plan->tiling.columns * column_bytes;
  const int64_t left = sharing_take(gpu.multiprocessors, bytes / BYTES_PER_SECOND);
  const int64_t units = plan->height / plan->height_unit * left / gpu.multiprocessors;
  if (!settings.deterministic && units > 0)
    plan->height = (int)units * plan->height_unit;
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
  leave_room_for_collectives(plan, column_bytes);
  /* With rows that are sliced, unaligned or narrow, a block does better to stay for all of them. */
  if (family->tiles_in_block > 0 && plan->slices == 1 && plan->height_unit == 1 &&
      plan->tiling.lanes >= WARP_THREADS / 2) {
    const int64_t blocks = rows / (plan->tiling.teams * family->tiles_in_block);
    plan->height = (int)max64(plan->height, min64(blocks, MOST_HEIGHT));
  }
  plan->height = (int)min64(plan->height, ceil_div(rows, plan->tiling.teams));
  return true;
}

bool norm_launch(const norm_plan &plan, void *arrays) {
  if (plan.tiling.exchange == slice_exchange::publish)
    return launch_twice(plan, arrays);
  return launch(plan, plan.tiling, arrays);
}
