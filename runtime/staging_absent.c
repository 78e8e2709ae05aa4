/* Without CUDA gpu_start refuses, so nothing reaches the other functions. */
#include "runtime/device.h"
#include "runtime/staging.h"

bool gpu_staging_create(staging *s) {
  (void)s;
  return gpu_start();
}

void gpu_staging_destroy(staging *s) {
  (void)s;
}

const char *gpu_staging_upload(staging *s) {
  (void)s;
  return "this build has no CUDA";
}

bool gpu_staging_deliver(staging *s, void *to, size_t offset, size_t bytes) {
  (void)s, (void)to, (void)offset, (void)bytes;
  return gpu_start();
}
