/* Copies and fills. Other kernels use these, so they launch the map themselves: launch.c calls
 * every kernel, and going through it would make a circle. */
#include "kernels/launch.h"

static void launch_map(gt_device device, const map_args *args) {
  LAUNCH(map, device, args);
}

void array_copy(const array *to, const array *from) {
  launch_map(to->device, &(map_args){.function = MAP_COPY,
                                     .compute = dtype_compute(from->dtype),
                                     .out = to,
                                     .in = {{.array = from}}});
}

void array_fill(const array *to, double value) {
  launch_map(to->device, &(map_args){.function = MAP_COPY,
                                     .compute = to->dtype == GT_F32 ? GT_F32 : GT_F64,
                                     .out = to,
                                     .in = {{.real = value}}});
}
