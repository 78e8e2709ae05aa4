#include "kernels/kernels.h"

#include "kernels/batch_norm.h"
#include "kernels/convolution.h"
#include "kernels/flops.h"
#include "kernels/pooling.h"
#include "runtime/dry_run.h"
#include "runtime/fault.h"

#ifdef GESTALT_WITH_CUDA
#include "runtime/cuda.h"
#define LAUNCH_ON_GPU(name, args) (cuda_##name(args), cuda_ok(cudaGetLastError(), #name))
#else
#include "runtime/device.h"
#define LAUNCH_ON_GPU(name, args) gpu_start()
#endif

epilogue_choice matmul_epilogue = EPILOGUE_FASTER;
bool convolution_tf32 = true;

/* The CPU's products copy whole factors, which weighs on the peak. So a dry run lets them allocate.
 */
#define IS_PRODUCT(args)                                                                           \
  _Generic((args), const matmul_args * : true, const weight_gradient_args * : true, default : false)

#define DEFINE_KERNEL(name)                                                                        \
  void kernel_##name(gt_device device, const name##_args *args) {                                  \
    if (flops.on)                                                                                  \
      flops.total += KERNEL_FLOPS(args);                                                           \
    if (dry_run && !(device == GT_CPU && IS_PRODUCT(args)))                                        \
      return;                                                                                      \
    if (device == GT_CUDA) {                                                                       \
      LAUNCH_ON_GPU(name, args);                                                                   \
      return;                                                                                      \
    }                                                                                              \
    cpu_##name(args);                                                                              \
    fault_raise(GT_CPU);                                                                           \
  }
EACH_KERNEL(DEFINE_KERNEL)
EACH_BATCH_NORM_KERNEL(DEFINE_KERNEL)
EACH_CONVOLUTION_KERNEL(DEFINE_KERNEL)
EACH_POOLING_KERNEL(DEFINE_KERNEL)

void array_copy(const array *to, const array *from) {
  kernel_map(to->device, &(map_args){.function = MAP_COPY,
                                     .compute = dtype_compute(from->dtype),
                                     .out = to,
                                     .in = {{.array = from}}});
}

void array_fill(const array *to, double value) {
  kernel_map(to->device, &(map_args){.function = MAP_COPY,
                                     .compute = to->dtype == GT_F32 ? GT_F32 : GT_F64,
                                     .out = to,
                                     .in = {{.real = value}}});
}
