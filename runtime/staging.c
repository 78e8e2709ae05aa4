#include "runtime/staging.h"

#include "runtime/device.h"
#include "runtime/error.h"

#include <string.h>

bool staging_create(staging *s, gt_device device, size_t bytes) {
  *s = (staging){.bytes = bytes};
  if (bytes == 0)
    return true;
  if (device == GT_CUDA)
    return gpu_staging_create(s);
  s->host = device_allocate(GT_CPU, bytes);
  return s->host ||
         fail_alone("out of host memory for a buffer of %zu bytes. Use a smaller batch", bytes);
}

void staging_destroy(staging *s) {
  if (s->gpu)
    gpu_staging_destroy(s);
  else
    device_free(GT_CPU, s->host);
  *s = (staging){0};
}

const char *staging_upload(staging *s) {
  return s->gpu ? gpu_staging_upload(s) : NULL;
}

bool staging_deliver(staging *s, void *to, size_t offset, size_t bytes) {
  if (s->gpu)
    return gpu_staging_deliver(s, to, offset, bytes);
  memcpy(to, s->host + offset, bytes);
  return true;
}
