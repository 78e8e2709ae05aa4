#include "kernels/cuda/common/enqueue.cuh"
#include "kernels/cuda/indexing/indexing.cuh"

namespace {

constexpr int TERMS = 2, OUT = TERMS;

struct locate_problem {
  layout<TERMS + 1> places;
  elements arrays[TERMS + 1];
  index_range range[TERMS];
  int64_t step[TERMS], nowhere;
  fault *faults;
};

/* A thread takes a batch of positions. The bound is memory. */
__global__ void __launch_bounds__(INDEXING_THREADS)
    locate_kernel(const __grid_constant__ locate_problem p) {
  await_earlier_kernels();
  uint32_t offset[TERMS + 1][INDEXING_BATCH];
  const int valid = p.places.locate<INDEXING_THREADS>(offset);
  int64_t index[TERMS][INDEXING_BATCH];
#pragma unroll
  for (int t = 0; t < TERMS; t++)
#pragma unroll
    for (int k = 0; k < INDEXING_BATCH; k++)
      index[t][k] = k < valid ? load_index(p.arrays[t].data + offset[t][k], p.arrays[t].dtype) : 0;
#pragma unroll
  for (int k = 0; k < INDEXING_BATCH; k++) {
    if (k >= valid)
      break;
    const int64_t first = index_row(&p.range[0], index[0][k], p.faults);
    const int64_t second = index_row(&p.range[1], index[1][k], p.faults);
    const int64_t sum = first == NOT_HERE || second == NOT_HERE
                            ? p.nowhere
                            : first * p.step[0] + second * p.step[1];
    char *to = p.arrays[OUT].data + offset[OUT][k];
    if (p.arrays[OUT].dtype == GT_I32)
      *(int32_t *)to = (int32_t)sum;
    else
      *(int64_t *)to = sum;
  }
}

} // namespace

void cuda_locate(const locate_args *args) {
  if (array_count(args->out) == 0)
    return;
  array whole[] = {*args->index[0], *args->index[1], *args->out};
  for_each_piece(whole, [&](const array *views) {
    const locate_problem p = {
        layout<TERMS + 1>(views, 1),
        {elements_of(&views[0]), elements_of(&views[1]), elements_of(&views[OUT])},
        {args->range[0], args->range[1]},
        {args->step[0], args->step[1]},
        args->nowhere,
        fault_record(GT_CUDA)};
    enqueue(locate_kernel,
            {blocks_for(p.places.count, INDEXING_THREADS * INDEXING_BATCH), INDEXING_THREADS}, p);
  });
}
