/* What every launch of a kernel does, on either back end. */
#ifndef KERNELS_LAUNCH_H
#define KERNELS_LAUNCH_H

#include "kernels/flops.h"
#include "kernels/kernels.h"
#include "kernels/work.h"
#include "runtime/device.h"
#include "runtime/fault.h"
#include "runtime/process.h"
#include "runtime/settings.h"

#ifdef GESTALT_WITH_CUDA
#include "runtime/cuda.h"
#include "runtime/gpu.h"
#define LAUNCH_ON_GPU(name, args)                                                                  \
  (process_is_forked ? gpu_start()                                                                 \
                     : (gpu_blocking_begin(), cuda_##name(args), gpu_blocking_end(),               \
                        cuda_ok(cudaGetLastError(), #name)))
#else
#define LAUNCH_ON_GPU(name, args) gpu_start()
#endif

/* The CPU's matrix products copy whole factors, which adds much to the peak of memory. So a dry run
 * enters them, to let them allocate, and they skip their arithmetic themselves. */
#define IS_PRODUCT(args)                                                                           \
  _Generic((args), const matmul_args * : true, const weight_gradient_args * : true, default : false)

/* `args` is a pointer to const. */
#define LAUNCH(name, device, args)                                                                 \
  do {                                                                                             \
    const double counted = flops.on ? KERNEL_FLOPS(args) : 0;                                      \
    flops.total += counted;                                                                        \
    if (settings.no_kernels && (device) == GT_CUDA)                                                \
      work_imagine(#name, args, counted);                                                          \
    if (settings.no_kernels && !((device) == GT_CPU && IS_PRODUCT(args)))                          \
      break;                                                                                       \
    if ((device) == GT_CUDA) {                                                                     \
      LAUNCH_ON_GPU(name, args);                                                                   \
      break;                                                                                       \
    }                                                                                              \
    cpu_##name(args);                                                                              \
    fault_raise(GT_CPU);                                                                           \
  } while (0)

#endif
