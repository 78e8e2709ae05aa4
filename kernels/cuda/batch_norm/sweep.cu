/* Chooses a sweep's tiles and stages. A small x takes one launch, in which a block or a cluster has
 * all the rows of a narrow tile. A larger one takes a launch for the sums and one for the rows,
 * whose blocks each add up the slabs' sums again. */
#include "kernels/cuda/batch_norm/sweep.cuh"

struct sweep_plan {
  int lanes, threads, slabs, launches;
  int trigger;
};

namespace {

int64_t tiles_of(const sweep_job &job, int lanes) {
  return ceil_div(job.x->shape.dims[1], lanes * job.width);
}

sweep_plan choose_plan(const sweep_job &job) {
  const int64_t rows = job.x->shape.dims[0];
  const int64_t vectors = job.x->shape.dims[1] / job.width;
  const int sector_lanes = 32 / (job.width * (int)gt_dtype_size(job.x->dtype));
  const int most_slabs = job.is_recent ? MOST_CLUSTER_SLABS : 1;
  const int widest = power_of_two_for(vectors, (int)min64(4 * sector_lanes, WARP_THREADS));
  int lanes = widest;
  while (lanes > sector_lanes &&
         tiles_of(job, lanes) * min64(most_slabs, ceil_div(rows * lanes, 1024)) < 100)
    lanes /= 2;
  if (job.sums && rows * lanes <= most_slabs * 512 * 8) {
    const int slabs = power_of_two_for(ceil_div(rows * lanes, 1024), most_slabs);
    return {lanes, rows * lanes / slabs > 1024 ? 512 : 256, slabs, 1};
  }
  const int64_t slabs =
      min64(2 * gpu.multiprocessors / tiles_of(job, widest), ceil_div(rows * widest, 512));
  return {widest, 256, (int)max64(slabs, 1), 2};
}

bool launch_stage(const sweep_job &job, const sweep_plan &plan, sweep_stage stage, int slabs) {
  const int grid_rows = slabs * plan.threads / plan.lanes;
  stage.rows = job.x->shape.dims[0];
  stage.channels = job.x->shape.dims[1];
  stage.lanes = plan.lanes;
  stage.steps = (int)(stage.rows / grid_rows);
  stage.extra = (int)(stage.rows % grid_rows);
  stage.trigger = plan.trigger && stage.posted;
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
  const sweep_plan plan = choose_plan(job);
  if (!job.sums || plan.launches == 1) {
    launch_stage(job, plan, {.sums_rows = job.sums, .clustered = job.sums && plan.slabs > 1},
                 plan.slabs);
    return;
  }
  const size_t slab_bytes = 2 * job.x->shape.dims[1] * gt_dtype_size(dtype_compute(job.x->dtype));
  const workspace sums((plan.slabs + 1) * slab_bytes);
  if (!sums || !launch_stage(job, plan, {.sums_rows = true, .posted = sums.data()}, plan.slabs))
    return;
  sweep_stage last = {.partials = sums.data(), .partial_count = plan.slabs};
  if (plan.launches == 3 && job.writes_rows) {
    last.posted = sums.data<char>() + plan.slabs * slab_bytes;
    launch_stage(job, plan, last, 1);
    last = {.partials = last.posted, .partial_count = 1};
  }
  launch_stage(job, plan, last, job.writes_rows ? plan.slabs : 1);
}

aligned_input::aligned_input(const array *input, int width) : data(data_of<void>(input)) {
  if (width == 1 || is_aligned(data) || array_count(input) == 0)
    return;
  copy = storage_create(GT_CUDA, array_bytes(input));
  failed = !copy || !device_copy(copy->data, GT_CUDA, data, GT_CUDA, array_bytes(input));
  data = failed ? nullptr : copy->data;
}
