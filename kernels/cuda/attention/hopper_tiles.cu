#include "kernels/cuda/attention/hopper_tiles.cuh"

namespace hopper {

constexpr int ARCHITECTURE = 90;
constexpr int ELEMENT_BYTES = 2;
/* Positions, their sums and ticket numbers are 32-bit. */
constexpr int64_t MOST_POSITIONS = 1 << 28;

/* Looked up at run time, so that the library loads where there is no driver. */
decltype(&cuTensorMapEncodeTiled) find_encoder() {
  constexpr char name[] = "cuTensorMapEncodeTiled";
  void *function = nullptr;
#if CUDART_VERSION >= 12050
  constexpr unsigned FIRST_VERSION = 12000;
  cudaError_t status =
      cudaGetDriverEntryPointByVersion(name, &function, FIRST_VERSION, cudaEnableDefault, nullptr);
#else
  cudaError_t status = cudaGetDriverEntryPoint(name, &function, cudaEnableDefault, nullptr);
#endif
  if (status != cudaSuccess)
    cudaGetLastError();
  return (decltype(&cuTensorMapEncodeTiled))function;
}

bool is_movable(const array &a) {
  for (int d = 0; d < ATTENTION_CHANNEL; d++) {
    if (a.shape.dims[d] > 1 && (a.stride[d] == 0 || a.stride[d] % CHUNK_COLUMNS))
      return false;
  }
  const int64_t channels = a.shape.dims[ATTENTION_CHANNEL];
  return is_aligned(a.data) && channels % CHUNK_COLUMNS == 0 && channels <= 2 * PANEL_COLUMNS;
}

bool serves(const attention_args &args) {
  const int64_t *dims = args.query.shape.dims;
  if (gpu.architecture != ARCHITECTURE || !dtype_is_half(args.query.dtype) || args.bias ||
      args.dropout > 0 || !((float)args.scale > 0))
    return false;
  const sequence_table table = sequence_table_of(&args);
  const int64_t slots =
      slots_in_row(table, QUERY_SIDE, GROUP_ROWS) + slots_in_row(table, KEY_SIDE, KEY_TILE);
  return max64(table.queries, table.total_keys) <= MOST_POSITIONS &&
         dims[ATTENTION_ROW] * dims[ATTENTION_HEAD] <= MOST_POSITIONS / slots &&
         is_movable(args.query) && is_movable(args.key) && is_movable(args.value) &&
         is_movable(args.out);
}

/* The tokens appear twice, as the position within a run and as the run's origin. Their offsets add
 * up, but each has its own bounds, so a negative position is outside wherever the run begins. */
bool describe_tiles(CUtensorMap &map, const array &a, int tile_rows) {
  static const auto encode = find_encoder();
  const auto size = [&](int d) { return (cuuint64_t)a.shape.dims[d]; };
  const auto stride = [&](int d) {
    return (cuuint64_t)(size(d) > 1 ? a.stride[d] * ELEMENT_BYTES : VECTOR_BYTES);
  };
  const cuuint64_t sizes[] = {size(ATTENTION_CHANNEL), size(ATTENTION_TOKEN), size(ATTENTION_TOKEN),
                              size(ATTENTION_HEAD), size(ATTENTION_ROW)};
  const cuuint64_t strides[] = {stride(ATTENTION_TOKEN), stride(ATTENTION_TOKEN),
                                stride(ATTENTION_HEAD), stride(ATTENTION_ROW)};
  const cuuint32_t box[] = {PANEL_COLUMNS, (cuuint32_t)tile_rows, 1, 1, 1};
  const cuuint32_t steps[] = {1, 1, 1, 1, 1};
  return encode && encode(&map, CU_TENSOR_MAP_DATA_TYPE_UINT16, sizeof sizes / sizeof *sizes,
                          a.data, sizes, strides, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE,
                          CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
                          CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS;
}

} // namespace hopper
