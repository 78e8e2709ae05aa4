#include "kernels/cuda/cudnn/convolution.h"

#include "kernels/cuda/common/side_stream.h"
#include "kernels/cuda/cudnn/convolution_plan.h"
#include "runtime/allocator.h"
#include "runtime/device.h"

static bool run(const convolution_pass *pass, const char *what) {
  cudnn_plan *plan = convolution_plan_for(pass);
  void *addresses[CONVOLUTION_OPERANDS];
  convolution_addresses(pass, addresses);
  if (plan)
    cudnn_plan_run(plan, addresses, what);
  return plan != NULL;
}

bool cudnn_convolution(const convolution_args *args) {
  const array *out = args->out;
  if (!run(&(convolution_pass){&args->geometry, {args->x, args->weight, out}, CONVOLUTION_Y},
           "a convolution"))
    return false;
  if (args->bias) {
    array pixels = array_pixels(out);
    array bias = array_expand(args->bias, &pixels.shape);
    cuda_map(&(map_args){MAP_ADD, GT_F32, &pixels, {{&pixels}, {&bias}}});
  }
  return true;
}

/* The weight's gradient, between its launch and the moment that its memory may be used again. */
typedef struct weight_job {
  storage *staging, *workspace;
  bool is_aside;
} weight_job;

/* cuDNN writes the gradient channels-last and in the dtype of x, so it may need a copy. In a graph
 * it runs beside the gradient of x, since one small convolution leaves most of a GPU idle. Outside
 * one, the events would cost the host more than that saves. */
static bool start_weight_gradient(const convolution_backward_args *args, weight_job *job) {
  const array *target = args->weight_gradient;
  array staged =
      array_in_order(target->data, args->x->dtype, GT_CUDA, &target->shape, CHANNELS_LAST);
  if (target->dtype != staged.dtype || !array_is_in_order(target, CHANNELS_LAST)) {
    job->staging = storage_create(GT_CUDA, array_bytes(&staged));
    if (!job->staging)
      return true;
    staged.data = job->staging->data;
  }
  convolution_pass pass = {
      &args->geometry, {args->x, &staged, args->out_gradient}, CONVOLUTION_WEIGHT};
  cudnn_plan *plan = convolution_plan_for(&pass);
  if (!plan)
    return false;
  job->workspace = storage_create(GT_CUDA, plan->engine.bytes);
  if (!job->workspace || !side_stream_start())
    return true;
  void *addresses[CONVOLUTION_OPERANDS];
  convolution_addresses(&pass, addresses);
  job->is_aside = settings.capturing && args->x_gradient;
  if (job->is_aside) {
    side_stream_fork();
    side_stream_enter();
  }
  cudnn_ok(cudnn_plan_execute(plan, addresses, job->workspace->data), "a weight's gradient");
  if (job->staging)
    cuda_map(&(map_args){MAP_COPY, GT_F32, target, {{&staged}}});
  if (job->is_aside)
    side_stream_leave();
  return true;
}

convolution_backward_args cudnn_convolution_backward(const convolution_backward_args *args) {
  convolution_backward_args rest = *args;
  weight_job job = {0};
  if (args->weight_gradient && start_weight_gradient(args, &job))
    rest.weight_gradient = NULL;
  convolution_pass pass = {&args->geometry,
                           {args->x_gradient, args->weight, args->out_gradient},
                           CONVOLUTION_X,
                           args->accumulate};
  if (args->x_gradient && run(&pass, "a convolution's gradient"))
    rest.x_gradient = NULL;
  if (job.is_aside)
    side_stream_join();
  storage_release(job.staging);
  storage_release(job.workspace);
  return rest;
}
