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
         job.most_tiles_down(TILE_ROWS) * ceil_div(job.columns(), TILE_COLUMNS) <= MOST_EXTENT;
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
bool describe_factor(CUtensorMap &map, const array &a, bool over_terms, int box_rows) {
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
      .box_columns = PANEL_COLUMNS,
      .box_rows = box_rows};
  return tensor_map_encode(&map, &boxes);
}

bool describe_result(parameters &p, const grouped_job &job) {
  p.out_data = (char *)job.out.data;
  p.out_row_bytes = job.columns() * (int64_t)gt_dtype_size(job.out.dtype);
  p.is_wide = job.out.dtype == GT_F32;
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

/* The job's factors are movable, and as they lie in memory. */
template <typename T, inner_dimension A_INNER, inner_dimension B_INNER, picked_factor PICKS>
bool launch(const grouped_job &job) {
  const auto kernel = grouped_kernel<T, A_INNER, B_INNER, PICKS>;
  constexpr int SHARED_BYTES = sizeof(block_memory<A_INNER, B_INNER>);
  const array &source = PICKS == PICKS_B ? job.b : job.a;
  parameters p = {};
  p.slices = (int)ceil_div(job.a.shape.dims[1], SLICE_DEPTH);
  p.matrix_rows = (int)job.a.shape.dims[1];
  p.source = (const char *)source.data;
  p.picks = PICKS == PICKS_B ? job.b_picks : job.a_picks;
  p.source_row_bytes = (uint32_t)source.stride[0] * HALF_BYTES;
  p.source_columns = (int)source.shape.dims[1];
  if (!prepare_kernel(kernel, BLOCK_THREADS, SHARED_BYTES) || !describe_result(p, job) ||
      !describe_factor(p.a, job.a, job.over_terms,
                       A_INNER == OVER_ROWS ? SLICE_DEPTH : TILE_ROWS) ||
      !describe_factor(p.b, job.b, job.over_terms,
                       B_INNER == OVER_ROWS ? SLICE_DEPTH : TILE_COLUMNS))
    return false;
  const workspace memory(tile_table_bytes(job));
  if (!memory)
    return false;
  p.table = make_tile_table(job, TILE_ROWS, TILE_COLUMNS, memory.data());
  const int64_t most_tiles = job.most_tiles_down(TILE_ROWS) * p.table.across;
  enqueue(kernel, {resident_blocks_for(most_tiles, 1, 1), BLOCK_THREADS, SHARED_BYTES}, p);
  return true;
}

template <typename T, inner_dimension A_INNER, inner_dimension B_INNER>
bool launch_with_picks(const grouped_job &job) {
  if constexpr (A_INNER == OVER_ROWS)
    if (job.b_picks)
      return launch<T, A_INNER, B_INNER, PICKS_B>(job);
  return job.a_picks ? launch<T, A_INNER, B_INNER, PICKS_A>(job)
                     : launch<T, A_INNER, B_INNER, PICKS_NONE>(job);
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
  bool done = make_movable(job.a, copies[0]) && make_movable(job.b, copies[1]);
  dispatch_half(job.a.dtype, [&](auto zero) {
    using T = decltype(zero);
    done = done && (job.over_terms  ? launch_with_picks<T, OVER_ROWS, OVER_ROWS>(job)
                    : is_transposed ? launch_with_picks<T, OVER_COLUMNS, OVER_COLUMNS>(job)
                                    : launch_with_picks<T, OVER_COLUMNS, OVER_ROWS>(job));
  });
  return done;
}
