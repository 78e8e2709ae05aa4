#include "engine/launch.h"

#include "engine/graph/step_log.h"
#include "fusion/unfused.h"

bool launch(const char *name, gt_device device, bool replicated, void (*work)(const void *argument),
            const void *argument) {
  step_note_launch(name, device);
  return run_profiled(name, device, replicated, work, argument);
}

static void run_map(const void *argument) {
  const map_args *args = argument;
  kernel_map(args->out->device, args);
}

bool launch_map(const char *name, const map_args *args) {
  return array_count(args->out) == 0 || launch(name, args->out->device, false, run_map, args);
}

bool launch_copy(const char *name, const array *to, const array *from) {
  return launch_map(name, &(map_args){.function = MAP_COPY,
                                      .compute = dtype_compute(from->dtype),
                                      .out = to,
                                      .in = {{.array = from}}});
}

bool launch_fill(const char *name, const array *to, double value) {
  return launch_map(
      name,
      &(map_args){.function = MAP_COPY, .compute = GT_F64, .out = to, .in = {{.real = value}}});
}
