#include "kernels/cuda/attention/hopper_tiles.cuh"

namespace hopper {

/* Positions, their sums and ticket numbers are 32-bit. */
constexpr int64_t MOST_POSITIONS = 1 << 28;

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
  const auto size = [&](int d) { return (cuuint64_t)a.shape.dims[d]; };
  const auto stride = [&](int d) {
    return (cuuint64_t)(size(d) > 1 ? a.stride[d] * HALF_BYTES : VECTOR_BYTES);
  };
  const tensor_boxes boxes = {.data = a.data,
                              .dims = 5,
                              .sizes = {size(ATTENTION_CHANNEL), size(ATTENTION_TOKEN),
                                        size(ATTENTION_TOKEN), size(ATTENTION_HEAD),
                                        size(ATTENTION_ROW)},
                              .strides = {stride(ATTENTION_TOKEN), stride(ATTENTION_TOKEN),
                                          stride(ATTENTION_HEAD), stride(ATTENTION_ROW)},
                              .box_columns = PANEL_COLUMNS,
                              .box_rows = tile_rows};
  return tensor_map_encode(&map, &boxes);
}

} // namespace hopper
