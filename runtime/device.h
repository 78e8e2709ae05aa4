/* This rank's devices: its CPU threads and at most one GPU, which starts on first use. */
#ifndef RUNTIME_DEVICE_H
#define RUNTIME_DEVICE_H

#include "runtime/settings.h"

GT_BEGIN_DECLS

#define GPU_UUID_BYTES 16

/* Zero in a build without CUDA and on a machine without a driver. */
int gpu_count(void);
/* Chooses this rank's GPU, before its first use. The default is 0. */
void gpu_choose(int index);
bool gpu_uuid(char uuid[GPU_UUID_BYTES]);
/* Makes the GPU ready. Raises an error if there is none. */
bool gpu_start(void);
bool gpu_started(void);

/* gpu_start, if the device needs it. */
bool device_start(gt_device device);
/* Memory straight from the system, aligned to 256 bytes. NULL, with no error, if there is none. */
void *device_allocate(gt_device device, size_t bytes);
void device_free(gt_device device, void *data);
/* Copies in stream order. Host memory may be reused on return; a copy to the host waits. */
bool device_copy(void *to, gt_device to_device, const void *from, gt_device from_device,
                 size_t bytes);
bool device_set_bytes(gt_device device, void *to, int byte, size_t bytes);
/* Whether the device's kernels can use the caller's memory at this address. */
bool device_reaches(gt_device device, const void *data);
/* On a GPU, orders later kernels after what is on the caller's cudaStream_t. */
bool device_follow_stream(gt_device device, void *stream);
/* Waits for everything launched so far. */
bool device_wait(gt_device device);
/* The same, and then raises any fault that a kernel reported. */
bool device_synchronize(gt_device device);

/* Asks for `release` to be called at shutdown, after the caches are emptied: for library handles.
 */
void at_shutdown(void (*release)(void));
/* Empties the caches, calls those functions, returns cached memory and stops the GPU. */
void devices_shutdown(void);

GT_END_DECLS
#endif
