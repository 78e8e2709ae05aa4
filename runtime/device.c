#include "runtime/device.h"

#include "runtime/gpu.h"
#include "runtime/imaginary.h"
#include "runtime/prediction.h"

#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 256 };

const char *gt_device_name(gt_device device) {
  if (device == GT_CPU)
    return "cpu";
  return device == GT_CUDA ? "cuda" : "invalid";
}

static bool is_real_gpu(gt_device device) {
  return device == GT_CUDA && !settings.no_kernels;
}

bool device_start(gt_device device) {
  return !is_real_gpu(device) || gpu_start();
}

void *device_allocate(gt_device device, size_t bytes) {
  if (settings.no_kernels)
    return imaginary_allocate(bytes);
  if (device == GT_CUDA)
    return gpu_allocate(bytes);
  void *data = NULL;
  return posix_memalign(&data, ALIGNMENT, bytes) ? NULL : data;
}

void device_free(gt_device device, void *data) {
  if (is_imaginary(data))
    return;
  if (device == GT_CUDA)
    gpu_free(data);
  else
    free(data);
}

bool device_copy(void *to, gt_device to_device, const void *from, gt_device from_device,
                 size_t bytes) {
  if (bytes == 0)
    return true;
  if (settings.no_kernels &&
      (to_device == GT_CUDA || from_device == GT_CUDA || is_imaginary(to) || is_imaginary(from)))
    return device_set_bytes(to_device, to, 0, bytes);
  if (to_device == GT_CPU && from_device == GT_CPU) {
    memcpy(to, from, bytes);
    return true;
  }
  return gpu_copy(to, from, bytes) && (to_device == GT_CUDA || device_synchronize(GT_CUDA));
}

bool device_set_bytes(gt_device device, void *to, int byte, size_t bytes) {
  if (bytes == 0 || (settings.no_kernels && device == GT_CUDA) || is_imaginary(to))
    return true;
  if (device == GT_CUDA)
    return gpu_set_bytes(to, byte, bytes);
  memset(to, byte, bytes);
  return true;
}

bool device_reaches(gt_device device, const void *data) {
  return settings.no_kernels || memory_is_reachable(device, data);
}

bool device_follow_stream(gt_device device, void *stream) {
  return !is_real_gpu(device) || gpu_follow_stream(stream);
}

bool device_wait(gt_device device) {
  return !is_real_gpu(device) || gpu_wait();
}

bool device_synchronize(gt_device device) {
  if (device == GT_CUDA)
    prediction_host_waits();
  if (device == GT_CUDA && gpu_started() && !gpu_wait())
    return false;
  return fault_raise(device);
}
