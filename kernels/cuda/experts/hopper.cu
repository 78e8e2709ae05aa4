/* Which grouped products the kernel for Hopper serves, and its launch. */
#include "kernels/cuda/experts/hopper_kernel.cuh"

#include <optional>

using namespace hopper;
using namespace hopper::grouped;

namespace {

/* Coordinates, the numbers of tiles and a row's bytes are 32-bit. */
constexpr int64_t MOST_EXTENT = 1 << 29;

bool serves(const grouped_job &job) {
  const auto fits = [](int64_t size) { return size % CHUNK_COLUMNS == 0 && size <= MOST_EXTENT; };
  return gpu.architecture == ARCHITECTURE && dtype_is_half(job.a.dtype) &&
         array_count(&job.a) > 0 && array_count(&job.b) > 0 && job.groups.rows > 0 &&
         fits(job.a.shape.dims[1]) && fits(job.columns()) && is_aligned(job.out.data) &&
         job.groups.rows <= MOST_EXTENT && array_count(&job.out) / job.columns() <= MOST_EXTENT &&
         job.most_tiles_down(CLUSTER_ROWS) * ceil_div(job.columns(), TILE_COLUMNS) <= MOST_EXTENT;
}

/* Whether its rows are dense, and can be copied 16 bytes at a time. */
bool is_movable(const array &a) {
  const int64_t last = a.shape.ndim - 1;
  for (int d = 0; d < last; d++)
    if (a.shape.dims[d] > 1 && (a.stride[d] < a.shape.dims[last] || a.stride[d] % CHUNK_COLUMNS))
      return false;
  return a.stride[last] == 1 && a.stride[last - 1] <= MOST_EXTENT && is_aligned(a.data);
}

bool make_movable(array &a, std::optional<workspace> &memory) {
  if (is_movable(a))
    return true;
  if (!memory.emplace(array_bytes(&a)))
    return false;
  const array given = a;
  a = array_dense(memory->data(), a.dtype, GT_CUDA, &given.shape);
  array_copy(&a, &given);
  return true;
}

/* With groups of terms the rows appear twice, as the position within a group and as the group's
 * first row. Their offsets add up, but each has its own bounds. */
bool describe_factor(CUtensorMap &map, const array &a, bool over_terms) {
  const int64_t last = a.shape.ndim - 1;
  const auto size = [&](int64_t d) { return (cuuint64_t)a.shape.dims[d]; };
  const auto stride = [&](int64_t d) {
    return (cuuint64_t)(size(d) > 1 ? a.stride[d] : a.shape.dims[last]) * HALF_BYTES;
  };
  const tensor_boxes boxes = {
      .data = a.data,
      .dims = 3,
      .sizes = {size(last), size(last - 1), last == 2 || over_terms ? size(0) : 1},
      .strides = {stride(last - 1), stride(0)},
      .box_columns = BOX_SIDE,
      .box_rows = BOX_SIDE};
  return tensor_map_encode(&map, &boxes);
}

bool describe_result(parameters &p, const grouped_job &job) {
  p.out_data = (char *)job.out.data;
  p.out_row_bytes = job.columns() * (int64_t)gt_dtype_size(job.out.dtype);
  p.accumulate = job.accumulate;
  const tensor_boxes boxes = {.data = job.out.data,
                              .dims = 2,
                              .sizes = {(cuuint64_t)p.out_row_bytes / HALF_BYTES,
                                        (cuuint64_t)(array_count(&job.out) / job.columns())},
                              .strides = {(cuuint64_t)p.out_row_bytes},
                              .box_columns = PANEL_COLUMNS,
                              .box_rows = WARP_ROWS};
  return tensor_map_encode(&p.out, &boxes);
}

struct variant {
  void (*kernel)(parameters);
  int shared_bytes;
};

template <typename T, typename Out, inner_dimension A_INNER, inner_dimension B_INNER>
variant variant_with_picks(const grouped_job &job) {
  constexpr int BYTES = sizeof(block_memory<A_INNER, B_INNER>);
  if constexpr (A_INNER == OVER_ROWS)
    if (job.b_picks)
      return {grouped_kernel<T, Out, A_INNER, B_INNER, PICKS_B>, BYTES};
  return {job.a_picks ? grouped_kernel<T, Out, A_INNER, B_INNER, PICKS_A>
                      : grouped_kernel<T, Out, A_INNER, B_INNER, PICKS_NONE>,
          BYTES};
}

template <typename T>
variant variant_for(const grouped_job &job, bool is_transposed) {
  if (job.over_terms && job.out.dtype == GT_F32)
    return variant_with_picks<T, float, OVER_ROWS, OVER_ROWS>(job);
  if (job.over_terms)
    return variant_with_picks<T, T, OVER_ROWS, OVER_ROWS>(job);
  if (is_transposed)
    return variant_with_picks<T, T, OVER_COLUMNS, OVER_COLUMNS>(job);
  return variant_with_picks<T, T, OVER_COLUMNS, OVER_ROWS>(job);
}

/* The job's factors are movable, and as they lie in memory. */
bool launch(const grouped_job &job, variant code) {
  const array &source = job.b_picks ? job.b : job.a;
  parameters p = {};
  p.slices = (int)ceil_div(job.a.shape.dims[1], SLICE_DEPTH);
  p.matrix_rows = (int)job.a.shape.dims[1];
  p.source = (const char *)source.data;
  p.picks = job.b_picks ? job.b_picks : job.a_picks;
  p.source_row_bytes = (uint32_t)source.stride[0] * HALF_BYTES;
  p.source_columns = (int)source.shape.dims[1];
  const workspace memory(tile_table_bytes(job));
  if (!memory || !prepare_kernel(code.kernel, BLOCK_THREADS, code.shared_bytes) ||
      !describe_result(p, job) || !describe_factor(p.a, job.a, job.over_terms) ||
      !describe_factor(p.b, job.b, job.over_terms))
    return false;
  p.table = make_tile_table(job, CLUSTER_ROWS, TILE_COLUMNS, memory.data());
  const int64_t clusters = min64(job.most_tiles_down(CLUSTER_ROWS) * p.table.across,
                                 ceil_div(gpu.multiprocessors, CLUSTER_BLOCKS));
  cudaLaunchAttribute how[2];
  how[0].id = cudaLaunchAttributeClusterDimension;
  how[0].val.clusterDim = {CLUSTER_BLOCKS, 1, 1};
  how[1].id = cudaLaunchAttributeProgrammaticStreamSerialization;
  how[1].val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config = {dim3((unsigned)clusters * CLUSTER_BLOCKS),
                                     dim3(BLOCK_THREADS),
                                     (size_t)code.shared_bytes,
                                     gpu.stream,
                                     how,
                                     2};
  return cuda_ok(cudaLaunchKernelEx(&config, code.kernel, p), "grouped_mm");
}

} // namespace

bool run_grouped_on_hopper(const grouped_job &given) {
  if (!serves(given))
    return false;
  grouped_job job = given;
  const bool is_transposed = !job.over_terms && job.b.stride[1] == 1;
  if (is_transposed)
    job.b = array_transpose(&given.b, 1, 2);
  std::optional<workspace> copies[2];
  return make_movable(job.a, copies[0]) && make_movable(job.b, copies[1]) &&
         launch(job, job.a.dtype == GT_F16 ? variant_for<f16>(job, is_transposed)
                                           : variant_for<bf16>(job, is_transposed));
}
