/* Finding the true elements of a mask, bound by memory. A task takes a tile. */
#include "kernels/cpu/common/parallel.h"
#include "kernels/kernels.h"

static void scan_tiles(const void *context, int64_t begin, int64_t end, void *scratch) {
  (void)scratch;
  const nonzero_args *args = context;
  const gt_shape *shape = &args->mask->shape;
  const uint8_t *mask = args->mask->data;
  int64_t *tiles = args->tiles->data;
  for (int64_t tile = begin; tile < end; tile++) {
    const int64_t last = min64((tile + 1) * NONZERO_TILE, shape_count(shape));
    int64_t row = args->out && tile > 0 ? tiles[tile - 1] : 0;
    for (int64_t at = tile * NONZERO_TILE; at < last; row += mask[at++] != 0) {
      if (!args->out || !mask[at] || row >= args->out->shape.dims[0])
        continue;
      int64_t *position = (int64_t *)args->out->data + row * shape->ndim;
      int64_t rest = at;
      for (int64_t d = shape->ndim - 1; d > 0; rest /= shape->dims[d--])
        position[d] = rest % shape->dims[d];
      position[0] = rest + args->origin;
    }
    if (!args->out)
      tiles[tile] = row;
  }
}

void cpu_nonzero(const nonzero_args *args) {
  cpu_parallel(scan_tiles, args, array_count(args->tiles), NONZERO_TILE, 0);
}
