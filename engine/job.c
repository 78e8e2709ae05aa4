/* Starting and ending the job, and its settings. */
#include "engine/job.h"

#include "autocast/autocast.h"
#include "comm/cluster.h"
#include "comm/start.h"
#include "comm/timeline.h"
#include "comm/watch/watch.h"
#include "comm/world.h"
#include "comm/world_collectives.h"
#include "engine/graph/graph.h"
#include "engine/graph/step_log.h"
#include "engine/handle.h"
#include "engine/origin.h"
#include "engine/parameter/prefetch.h"
#include "engine/random.h"
#include "engine/shared_conversion.h"
#include "engine/summary.h"
#include "fusion/fusion.h"
#include "fusion/pieces.h"
#include "kernels/speeds.h"
#include "runtime/device.h"
#include "runtime/error.h"
#include "runtime/gpu.h"
#include "runtime/options.h"
#include "runtime/prediction.h"
#include "runtime/process.h"
#include "sbp/boxing.h"

#include <stdarg.h>
#include <stdio.h>

void (*job_finish_saves)(void);

static bool start(int *argc, char ***argv, const gt_init_options *options) {
  gt_init_options chosen;
  if (!options_read("gt_init", &chosen, sizeof chosen, options) ||
      !world_start(argc, argv, &chosen))
    return false;
  gt_manual_seed(0);
  random_state.unshared = 0;
  if (watch_start() && boxing_start() && summary_start() && timeline_start() && fusion_start())
    return true;
  world_stop();
  return false;
}

bool gt_init(int *argc, char ***argv) {
  return start(argc, argv, NULL);
}

bool gt_init_with(const gt_init_options *options) {
  return start(NULL, NULL, options);
}

void gt_finalize(void) {
  if (!world_check("gt_finalize") || !step_allows("gt_finalize"))
    return;
  if (job_finish_saves)
    job_finish_saves();
  /* The communicators, the GPU and the reports are the parent's to finish. */
  if (process_is_forked) {
    world.phase = WORLD_ENDED;
    return;
  }
  prefetches_drop();
  arrival_finish();
  device_synchronize(GT_CUDA);
  timeline_stop();
  summary_print();
  /* A graph may hold NCCL calls, so graphs go before communicators. */
  graphs_destroy_all();
  handles_release_all();
  world_stop();
  autocast_reset();
  autocast_forget_fp8();
  devices_shutdown();
  placements_destroy();
  prediction_stop();
  speeds_clear();
}

bool job_check(const char *caller) {
  return world_check(caller);
}

bool job_check_peers(const char *caller) {
  return world_check(caller) && world_check_peers(caller);
}

int gt_rank(void) {
  return world_check("gt_rank") ? world.rank : 0;
}

int gt_world_size(void) {
  return world_check("gt_world_size") ? world.size : 1;
}

int gt_local_rank(void) {
  return world_check("gt_local_rank") ? world.rank_in_host : 0;
}

int gt_host_count(void) {
  return world_check("gt_host_count") ? world.hosts : 1;
}

gt_device gt_default_device(void) {
  return world_check("gt_default_device") && world.all_have_gpus ? GT_CUDA : GT_CPU;
}

const char *gt_gpu_name(void) {
  return gpu_name();
}

size_t gt_gpu_memory(void) {
  return prediction.on ? cluster.memory_bytes : gpu_memory();
}

void gt_report(const char *format, ...) {
  const bool is_rehearsal = world.no_peers && !settings.no_kernels;
  if (world.rank != 0 && !is_rehearsal)
    return;
  va_list arguments;
  va_start(arguments, format);
  flockfile(stdout); /* so that no other thread of the program prints into the line */
  vprintf(format, arguments);
  va_end(arguments);
  putchar('\n');
  fflush(stdout);
  funlockfile(stdout);
}

bool gt_synchronize(void) {
  return world_check("gt_synchronize") && step_allows("gt_synchronize") &&
         fusion_compute_all(false) && device_synchronize(GT_CUDA);
}

bool gt_barrier(void) {
  if (!step_allows("gt_barrier") || !world_check_peers("gt_barrier") || !gt_synchronize())
    return false;
  world_barrier();
  return true;
}

void gt_set_deterministic(bool on) {
  settings.deterministic = on;
}

void gt_set_matmul_tf32(bool on) {
  settings.matmul_tf32 = on;
}

static memory_usage *usage_of(gt_device device) {
  return memory_usage_of(device == GT_CUDA ? GT_CUDA : GT_CPU);
}

size_t gt_memory_in_use(gt_device device) {
  return usage_of(device)->in_use;
}

size_t gt_memory_peak(gt_device device) {
  return usage_of(device)->peak;
}

size_t gt_memory_reserved(gt_device device) {
  return usage_of(device)->reserved;
}

void gt_memory_reset_peak(gt_device device) {
  summary_keep_peak(device == GT_CUDA ? GT_CUDA : GT_CPU);
  usage_of(device)->peak = usage_of(device)->in_use;
}

void gt_memory_trim(gt_device device) {
  memory_trim(device == GT_CUDA ? GT_CUDA : GT_CPU);
}
