/* A build without CUDA. gpu_start refuses, so nothing that needs a started GPU is ever reached. */
#include "runtime/device.h"
#include "runtime/error.h"
#include "runtime/gpu.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTBEGIN(misc-unused-parameters,readability-non-const-parameter)

int gpu_count(void) {
  return 0;
}

bool gpu_start(void) {
  return gt_fail("the cuda device was asked for, but this build has no CUDA. Use the cpu device");
}

bool gpu_started(void) {
  return false;
}

void gpu_choose(int index) {
}

bool gpu_uuid(char uuid[GPU_UUID_BYTES]) {
  return gpu_start();
}

void gpu_stop(void) {
}

size_t gpu_memory(void) {
  return 0;
}

const char *gpu_name(void) {
  return NULL;
}

int gpu_index(void) {
  return 0;
}

void *gpu_stream(void) {
  return NULL;
}

fault *gpu_fault_record(void) {
  return NULL;
}

void *gpu_allocate(size_t bytes) {
  return NULL;
}

void gpu_free(void *data) {
}

bool gpu_copy(void *to, const void *from, size_t bytes) {
  return gpu_start();
}

bool gpu_set_bytes(void *to, int byte, size_t bytes) {
  return gpu_start();
}

bool gpu_wait(void) {
  return gpu_start();
}

bool gpu_is_busy(void) {
  return false;
}

uint64_t gpu_blocking_call(void) {
  return 0;
}

bool memory_is_reachable(gt_device device, const void *data) {
  (void)data;
  return device == GT_CPU;
}

bool gpu_follow_stream(void *stream) {
  return gpu_start();
}

bool gpu_lead_stream(void *stream) {
  return gpu_start();
}

bool gpu_capture_begin(void) {
  return gpu_start();
}

gpu_graph *gpu_capture_end(bool keep) {
  return NULL;
}

bool gpu_graph_launch(gpu_graph *graph) {
  return gpu_start();
}

void gpu_graph_destroy(gpu_graph *graph) {
}

void gpu_range_push(const char *name) {
}

void gpu_range_pop(void) {
}

gpu_mark *gpu_mark_now(void *stream) {
  return NULL;
}

double gpu_mark_seconds(gpu_mark *earlier, gpu_mark *later) {
  return 0;
}

void gpu_mark_destroy(gpu_mark *mark) {
}

// NOLINTEND(misc-unused-parameters,readability-non-const-parameter)
