/* Which products our own kernels on Hopper serve, in which tilings, and their launch. */
#include "kernels/cuda/matmul/hopper_core.cuh"

#include <algorithm>
#include <iterator>

using namespace hopper;
using namespace hopper::gemm;

namespace {

/* Coordinates and the numbers of tiles and of slices are 32-bit. */
constexpr int64_t MOST_EXTENT = 1 << 30;
constexpr double MOST_PRODUCTS = 0x1p50;
constexpr struct { int rows, columns; } CLUSTERS[] = {{2, 1}, {2, 2}, {4, 1}, {2, 4}};

bool is_movable(const factor_layout &layout) {
  return layout.alignment == FULL_ALIGNMENT && layout.leading % CHUNK_COLUMNS == 0;
}

bool is_gradient(const product *job) {
  return factor_layout_of(&job->a).transposed;
}

bool serves(const product_key *key, const product *job) {
  if (gpu.architecture != ARCHITECTURE || !dtype_is_half(key->factor_dtype) || key->batch > 1 ||
      std::max({key->m, key->n, key->k}) > MOST_EXTENT ||
      (double)key->m * (double)key->n * (double)key->k > MOST_PRODUCTS || !is_movable(key->a) ||
      !is_movable(key->b) || key->out_alignment < FULL_ALIGNMENT ||
      key->bias_alignment < FULL_ALIGNMENT || key->n % CHUNK_COLUMNS)
    return false;
  if (key->a.transposed)
    return !key->b.transposed && !job->bias.data && job->activation == MAP_COPY &&
           !job->pre_activation.data;
  return key->out_dtype == key->factor_dtype && !key->accumulate && !job->bias_gradient.data &&
         key->b.transposed != key->backward;
}

variant variant_of(const product *job, int index) {
  return is_gradient(job) ? gradient_variant(job->a.dtype, index)
                          : linear_variant(job->a.dtype, job->backward);
}

/* `how` must outlive the result. */
cudaLaunchConfig_t configure(const own_tiling &tiling, const variant &code,
                             cudaLaunchAttribute (&how)[2]) {
  const unsigned blocks = tiling.cluster_rows * tiling.cluster_columns;
  how[0].id = cudaLaunchAttributeClusterDimension;
  how[0].val.clusterDim = {blocks, 1, 1};
  how[1].id = cudaLaunchAttributeProgrammaticStreamSerialization;
  how[1].val.programmaticStreamSerializationAllowed = 1;
  return {dim3(blocks, tiling.clusters),
          dim3(BLOCK_THREADS),
          (size_t)code.shared_bytes,
          gpu.stream,
          how,
          2};
}

int tiles_down(const product *job, const own_tiling &tiling) {
  return (int)ceil_div(job->out.shape.dims[ROWS], TILE_ROWS * tiling.cluster_rows);
}

int tiles_across(const product *job, const own_tiling &tiling, const variant &code) {
  return (int)ceil_div(job->out.shape.dims[COLUMNS], code.columns * tiling.cluster_columns);
}

/* A resident block that a collective kept from its SM would do its whole share late. So beside
 * collectives a block takes only enough tiles to hide its start, and the GPU deals the blocks out
 * as SMs come free. One block sums a whole tile either way, so the results are the same. */
int short_lived_clusters(const product *job, int64_t tiles) {
  constexpr int64_t LEAST_SLICES = 128, MOST_CLUSTERS = 65535;
  const int64_t turns = ceil_div(LEAST_SLICES, ceil_div(job->a.shape.dims[COLUMNS], SLICE_DEPTH));
  return (int)min64(ceil_div(tiles, turns * (is_gradient(job) ? 1 : GROUPS)), MOST_CLUSTERS);
}

/* Sets the number of clusters, and the work of the busiest. Gives false if none can run. */
bool fit(const product_key *key, const product *job, const variant &code, own_tiling *tiling) {
  cudaLaunchAttribute how[2];
  const cudaLaunchConfig_t config = configure(*tiling, code, how);
  int resident = 0;
  if (cudaOccupancyMaxActiveClusters(&resident, code.kernel, &config))
    cudaGetLastError();
  if (resident == 0)
    return false;
  const int64_t tiles = (int64_t)tiles_down(job, *tiling) * tiles_across(job, *tiling, code);
  tiling->clusters = (int)min64(resident, tiles);
  if (key->multiprocessors)
    tiling->clusters = std::max(tiling->clusters, short_lived_clusters(job, tiles));
  tiling->work = ceil_div(tiles, resident) * code.columns;
  return true;
}

/* The matrix as it lies in memory, in boxes of `panel` elements by `rows`. */
bool describe_boxes(CUtensorMap &map, const array &matrix, int panel, int rows) {
  const factor_layout layout = factor_layout_of(&matrix);
  const auto size = [&](int d) { return (cuuint64_t)matrix.shape.dims[d]; };
  const tensor_boxes boxes = {
      .data = matrix.data,
      .dims = 2,
      .sizes = {size(layout.transposed ? ROWS : COLUMNS), size(layout.transposed ? COLUMNS : ROWS)},
      .strides = {(cuuint64_t)layout.leading * HALF_BYTES},
      .box_columns = panel,
      .box_rows = rows};
  return tensor_map_encode(&map, &boxes);
}

bool describe_arrays(const product *job, const own_tiling &tiling, const variant &code,
                     arguments &args) {
  const bool gradient = is_gradient(job);
  const int a_rows = gradient ? SLICE_DEPTH : TILE_ROWS;
  const int b_rows = gradient || job->backward ? SLICE_DEPTH : code.columns;
  return describe_boxes(args.a, job->a, PANEL_COLUMNS, a_rows / tiling.cluster_columns) &&
         describe_boxes(args.b, job->b, code.b_panel, b_rows / tiling.cluster_rows) &&
         (gradient || describe_boxes(args.out, job->out, PANEL_COLUMNS, WARP_ROWS)) &&
         (!args.has_before ||
          describe_boxes(args.before, job->pre_activation, PANEL_COLUMNS, WARP_ROWS));
}

} // namespace

int suggest_own_methods(const product_key *key, const product *job, method *methods, int most) {
  if (!serves(key, job))
    return 0;
  own_tiling tilings[GRADIENT_VARIANTS * std::size(CLUSTERS)];
  int count = 0;
  for (int index = 0; index < (is_gradient(job) ? GRADIENT_VARIANTS : 1); index++) {
    const variant code = variant_of(job, index);
    if (!prepare_kernel(code.kernel, BLOCK_THREADS, code.shared_bytes))
      return 0;
    for (const auto &cluster : CLUSTERS) {
      tilings[count] = {index, cluster.rows, cluster.columns, 1};
      count += fit(key, job, code, &tilings[count]);
    }
  }
  std::stable_sort(tilings, tilings + count,
                   [](const own_tiling &a, const own_tiling &b) { return a.work < b.work; });
  count = std::min(count, most);
  for (int i = 0; i < count; i++) {
    methods[i] = {};
    methods[i].own = tilings[i];
  }
  return count;
}

bool own_method_run(const own_tiling *tiling, const product *job) {
  const variant code = variant_of(job, tiling->variant);
  arguments args;
  args.out_data = job->out.data;
  args.vector = job->bias.data ? job->bias.data : job->bias_gradient.data;
  args.out_dtype = job->out.dtype;
  args.vector_dtype = job->bias_gradient.dtype;
  args.m = (int)job->out.shape.dims[ROWS];
  args.n = (int)job->out.shape.dims[COLUMNS];
  args.slices = (int)ceil_div(job->a.shape.dims[COLUMNS], SLICE_DEPTH);
  args.cluster_rows = tiling->cluster_rows;
  args.cluster_columns = tiling->cluster_columns;
  args.down = tiles_down(job, *tiling);
  args.across = tiles_across(job, *tiling, code);
  args.activation = job->activation;
  args.accumulate = job->accumulate;
  args.has_before = job->pre_activation.data != nullptr;
  cudaLaunchAttribute how[2];
  const cudaLaunchConfig_t config = configure(*tiling, code, how);
  return describe_arrays(job, *tiling, code, args) &&
         cuda_ok(cudaLaunchKernelEx(&config, code.kernel, args), "matmul");
}
