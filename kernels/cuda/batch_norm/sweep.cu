/* Chooses a sweep's tiles and stages. A small x takes one launch, in which a block or a cluster has
 * all the rows of a narrow tile. A larger one takes a launch for the sums and one for the rows,
 * whose blocks each add up the slabs' sums again. */
#include "kernels/cuda/batch_norm/sweep.cuh"

namespace {

constexpr int THREADS = 256;
constexpr int LINE_BYTES = 128; /* narrower tiles waste the first-level cache's cycles */
constexpr int SECTOR_BYTES = 32;
constexpr int MOST_LONE_BLOCK_ROWS = 256;
constexpr int MOST_LONE_LAUNCH_STEPS =
    8; /* a thread's rows, beyond which two launches are faster */

/* Below the first size latency decides the time, and from the second on the memory's speed does. */
constexpr size_t SMALL_BYTES = 5 << 20, LARGE_BYTES = 32 << 20;

struct sweep_plan {
  int lanes, threads, slabs;
};

int64_t tiles_of(const sweep_job &job, int lanes) {
  return ceil_div(job.x->shape.dims[1], lanes * job.width);
}

/* The lanes that span this many bytes of a row, or all of it. */
int lanes_for(const sweep_job &job, int bytes) {
  const int lanes = bytes / (job.width * (int)gt_dtype_size(job.x->dtype));
  return power_of_two_for(job.x->shape.dims[1] / job.width, (int)min64(lanes, WARP_THREADS));
}

/* Tiles are narrowed until there are blocks for a third of the multiprocessors. */
sweep_plan plan_one_launch(const sweep_job &job) {
  const int64_t rows = job.x->shape.dims[0];
  const bool is_lone = rows <= MOST_LONE_BLOCK_ROWS || !job.is_recent;
  const int narrowest = lanes_for(job, is_lone ? LINE_BYTES / 2 : SECTOR_BYTES);
  sweep_plan plan = {lanes_for(job, LINE_BYTES), THREADS, is_lone ? 1 : MOST_CLUSTER_SLABS};
  while (plan.slabs > 1 && tiles_of(job, plan.lanes) * plan.slabs > gpu.multiprocessors)
    plan.slabs /= 2;
  if (rows * plan.lanes <= 2 * THREADS)
    plan.threads /= 2;
  else
    while (plan.lanes > narrowest &&
           3 * tiles_of(job, plan.lanes) * plan.slabs < gpu.multiprocessors)
      plan.lanes /= 2;
  return plan;
}

/* All the blocks are resident at once. */
sweep_plan plan_two_launches(const sweep_job &job) {
  const bool is_small = array_bytes(job.x) < SMALL_BYTES;
  const bool is_large = array_bytes(job.x) >= LARGE_BYTES;
  const int lanes = lanes_for(job, is_large ? 2 * LINE_BYTES : LINE_BYTES);
  const int threads = is_large ? MOST_SWEEP_THREADS : THREADS;
  const int blocks = gpu.multiprocessors * (is_small ? 1 : MOST_SWEEP_THREADS / threads);
  const int64_t slabs =
      min64(blocks / tiles_of(job, lanes), ceil_div(job.x->shape.dims[0] * lanes, threads));
  return {lanes, threads, (int)max64(slabs, 1)};
}

bool launch_stage(const sweep_job &job, const sweep_plan &plan, sweep_stage stage) {
  const int slabs = plan.slabs;
  const int grid_rows = slabs * plan.threads / plan.lanes;
  stage.rows = job.x->shape.dims[0];
  stage.channels = job.x->shape.dims[1];
  stage.lanes = plan.lanes;
  stage.steps = (int)(stage.rows / grid_rows);
  stage.extra = (int)(stage.rows % grid_rows);
  cudaLaunchAttribute attributes[2] = {{cudaLaunchAttributeProgrammaticStreamSerialization},
                                       {cudaLaunchAttributeClusterDimension}};
  attributes[0].val.programmaticStreamSerializationAllowed = 1;
  attributes[1].val.clusterDim = {1, (unsigned)slabs, 1};
  const cudaLaunchConfig_t config = {dim3((unsigned)tiles_of(job, plan.lanes), slabs),
                                     dim3(plan.threads),
                                     0,
                                     gpu.stream,
                                     attributes,
                                     (unsigned)job.is_recent + stage.clustered};
  void *arguments[] = {&stage, (void *)job.arrays};
  return cudaLaunchKernelExC(&config, job.kernel, arguments) == cudaSuccess;
}

} // namespace

void sweep_launch(const sweep_job &job) {
  if (!job.sums) {
    launch_stage(job, plan_two_launches(job), {});
    return;
  }
  sweep_plan plan = plan_one_launch(job);
  if (job.x->shape.dims[0] * plan.lanes <= MOST_LONE_LAUNCH_STEPS * plan.threads * plan.slabs) {
    launch_stage(job, plan, {.sums_rows = true, .clustered = plan.slabs > 1});
    return;
  }
  plan = plan_two_launches(job);
  const int slabs = plan.slabs;
  const workspace sums(slabs * 2 * job.x->shape.dims[1] *
                       gt_dtype_size(dtype_compute(job.x->dtype)));
  if (!sums || !launch_stage(job, plan,
                             {.sums_rows = true,
                              .posted = sums.data(),
                              .hands_over = array_bytes(job.x) < SMALL_BYTES}))
    return;
  plan.slabs = job.writes_rows ? slabs : 1;
  launch_stage(job, plan, {.partials = sums.data(), .partial_count = slabs});
}

aligned_input::aligned_input(const array *input, int width) : data(data_of<void>(input)) {
  if (width == 1 || is_aligned(data) || array_count(input) == 0)
    return;
  copy = storage_create(GT_CUDA, array_bytes(input));
  failed = !copy || !device_copy(copy->data, GT_CUDA, data, GT_CUDA, array_bytes(input));
  data = failed ? nullptr : copy->data;
}
