#include "kernels/row_sums.h"

#include "runtime/allocator.h"

void cpu_row_sums(const row_sums_args *args) {
  array sums = array_dense(NULL, GT_F32, GT_CPU, &args->out->shape);
  storage *memory = storage_create(GT_CPU, array_bytes(&sums));
  if (!memory)
    return;
  sums.data = memory->data;
  const array index = {args->index->data, args->index->dtype, GT_CPU, args->values->shape, {1, 0}};
  cpu_map(&(map_args){MAP_COPY, GT_F32, &sums});
  cpu_scatter_add(
      &(scatter_add_args){&sums, &index, args->values, .limit = sums.shape.dims[0], .wraps = true});
  cpu_map(&(map_args){MAP_COPY, GT_F32, args->out, {{&sums}}});
  storage_release(memory);
}
