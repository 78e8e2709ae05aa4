#include "engine/launch.h"

#include "comm/timeline.h"
#include "engine/graph/step_log.h"
#include "runtime/device.h"
#include "runtime/error.h"

bool launch(const char *name, gt_device device, bool replicated, void (*work)(const void *argument),
            const void *argument) {
  timeline_track track = device == GT_CUDA ? TRACK_DEVICE_OPS : TRACK_HOST_OPS;
  uint64_t errors = error_count();
  bool deterministic = settings.deterministic;
  step_note_launch(name, device);
  settings.deterministic |= replicated;
  timeline_begin(name, track);
  work(argument);
  timeline_end(track);
  settings.deterministic = deterministic;
  return error_count() == errors;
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
