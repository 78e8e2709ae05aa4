#include "kernels/launch.h"

#include "kernels/batch_norm.h"
#include "kernels/convolution.h"
#include "kernels/experts.h"
#include "kernels/fp8.h"
#include "kernels/fused.h"
#include "kernels/group_norm.h"
#include "kernels/pooling.h"
#include "kernels/resample.h"
#include "kernels/row_sums.h"

#define DEFINE_KERNEL(name)                                                                        \
  void kernel_##name(gt_device device, const name##_args *args) {                                  \
    LAUNCH(name, device, args);                                                                    \
  }
EACH_KERNEL(DEFINE_KERNEL)
EACH_BATCH_NORM_KERNEL(DEFINE_KERNEL)
EACH_CONVOLUTION_KERNEL(DEFINE_KERNEL)
EACH_GROUPED_KERNEL(DEFINE_KERNEL)
EACH_EXPERTS_KERNEL(DEFINE_KERNEL)
EACH_FP8_KERNEL(DEFINE_KERNEL)
DEFINE_KERNEL(row_sums)
EACH_POOLING_KERNEL(DEFINE_KERNEL)
EACH_GROUP_NORM_KERNEL(DEFINE_KERNEL)
EACH_RESAMPLE_KERNEL(DEFINE_KERNEL)

fused_record fused_kernels;

bool kernel_fused(gt_device device, const fused_args *args) {
  bool done = settings.no_kernels || device == GT_CPU;
  if (!settings.no_kernels && device == GT_CPU)
    cpu_fused(args);
  if (settings.no_kernels && device == GT_CUDA)
    work_imagine("fused", args, 0);
#ifdef GESTALT_WITH_CUDA
  done = done || (!process_is_forked && cuda_fused(args));
#endif
  fused_kernels.launches += done;
  return done;
}
