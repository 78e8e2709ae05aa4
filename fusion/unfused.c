#include "fusion/unfused.h"

#include "comm/timeline.h"
#include "kernels/kernels.h"
#include "runtime/error.h"
#include "runtime/settings.h"

void plain_call_begin(plain_call *call, const recipe *r) {
  call->recipe = r;
  for (int i = 0; i < r->count; i++) {
    const storage *memory = r->in[i].memory;
    call->in[i].dtype = GT_DTYPE_DEFAULT;
    if (memory)
      call->in[i] = operand_at(&r->in[i], address_is_promised(memory->data) ? NULL : memory->data);
  }
  for (int o = 0; o < RECIPE_MOST_RESULTS; o++) {
    call->out[o].dtype = GT_DTYPE_DEFAULT;
    if (r->results[o].dtype)
      call->out[o] = r->results[o];
  }
  call->activation = MAP_COPY;
  call->pre_activation.dtype = GT_DTYPE_DEFAULT;
  call->backward = false;
}

static const array *present(const array *a) {
  return a->dtype ? a : NULL;
}

static void run_map(const plain_call *call) {
  const recipe *r = call->recipe;
  map_args args = {.function = r->function, .compute = r->compute, .out = call->out};
  for (int i = 0; i < r->count && i < MAP_MOST_OPERANDS; i++) {
    args.in[i] = r->in[i].constant;
    args.in[i].array = present(&call->in[i]);
  }
  kernel_map(r->device, &args);
}

/* A piece has no memory if it is empty, or if the kernel that this stands in for would not read it.
 */
static void run_join(const plain_call *call) {
  const recipe *r = call->recipe;
  int64_t covered = 0;
  for (int i = 0; i < r->count; i++)
    covered += call->in[i].shape.dims[r->dim];
  if (covered < call->out->shape.dims[r->dim])
    array_fill(call->out, r->fill);
  for (int i = 0; i < r->count; i++) {
    const array *piece = &call->in[i];
    if (!piece->data || array_count(piece) == 0)
      continue;
    const array to =
        array_slice(call->out, r->dim, r->in[i].start, piece->shape.dims[r->dim], r->in[i].step);
    array_copy(&to, piece);
  }
}

static const float *scale_of(const plain_call *call, int operand) {
  return call->in[operand].dtype ? call->in[operand].data : NULL;
}

static void run_quantize(const plain_call *call) {
  kernel_quantize(call->recipe->device, &(quantize_args){.in = call->in,
                                                         .transposed = call->out,
                                                         .maximum = call->in[1].data,
                                                         .format = FP8_E4M3});
}

static void run_product(const plain_call *call) {
  if (call->recipe->in_fp8) {
    kernel_fp8_matmul(call->recipe->device,
                      &(fp8_matmul_args){.out = call->out,
                                         .a = &call->in[PRODUCT_A],
                                         .b = &call->in[PRODUCT_B],
                                         .bias = present(&call->in[PRODUCT_BIAS]),
                                         .a_scale = scale_of(call, PRODUCT_A_SCALE),
                                         .b_scale = scale_of(call, PRODUCT_B_SCALE),
                                         .method = call->recipe->fp8});
    return;
  }
  kernel_matmul(call->recipe->device,
                &(matmul_args){.out = call->out,
                               .a = &call->in[PRODUCT_A],
                               .b = &call->in[PRODUCT_B],
                               .bias = present(&call->in[PRODUCT_BIAS]),
                               .activation = call->activation,
                               .pre_activation = present(&call->pre_activation),
                               .backward = call->backward});
}

static void run_norm(const plain_call *call) {
  const recipe *r = call->recipe;
  kernel_norm(r->device, &(norm_args){.out = &call->out[NORM_OUT],
                                      .x = &call->in[NORM_X],
                                      .addend = present(&call->in[NORM_ADDEND]),
                                      .sum = present(&call->out[NORM_SUM]),
                                      .weight = present(&call->in[NORM_WEIGHT]),
                                      .bias = present(&call->in[NORM_BIAS]),
                                      .statistics = &call->out[NORM_STATISTICS],
                                      .epsilon = r->epsilon,
                                      .rms = r->rms});
}

static void run_norm_backward(const plain_call *call) {
  kernel_norm_backward(call->recipe->device,
                       &(norm_backward_args){.dx = &call->out[NORM_DX],
                                             .dy = &call->in[NORM_DY],
                                             .x = &call->in[NORM_SAVED_X],
                                             .statistics = &call->in[NORM_SAVED],
                                             .weight = present(&call->in[NORM_SAVED_WEIGHT]),
                                             .dsum = present(&call->in[NORM_DSUM]),
                                             .daddend = present(&call->out[NORM_DADDEND]),
                                             .dweight = present(&call->out[NORM_DWEIGHT]),
                                             .dbias = present(&call->out[NORM_DBIAS]),
                                             .rms = call->recipe->rms});
}

static void run_sum(const plain_call *call) {
  kernel_reduce(call->recipe->device, &(reduce_args){.function = call->recipe->sum_of,
                                                     .out = call->out,
                                                     .in = call->in,
                                                     .divisor = call->recipe->divisor});
}

void plain_call_run(const void *call) {
  static void (*const RUN[])(const plain_call *) = {
      [RECIPE_MAP] = run_map,          [RECIPE_JOIN] = run_join,
      [RECIPE_SUM] = run_sum,          [RECIPE_PRODUCT] = run_product,
      [RECIPE_NORM] = run_norm,        [RECIPE_NORM_BACKWARD] = run_norm_backward,
      [RECIPE_QUANTIZE] = run_quantize};
  RUN[((const plain_call *)call)->recipe->kind](call);
}

bool run_profiled(const char *name, gt_device device, bool exact,
                  void (*work)(const void *argument), const void *argument) {
  timeline_track track = device == GT_CUDA ? TRACK_DEVICE_OPS : TRACK_HOST_OPS;
  uint64_t errors = error_count();
  bool deterministic = settings.deterministic;
  settings.deterministic |= exact;
  timeline_begin(name, track);
  work(argument);
  timeline_end(track);
  settings.deterministic = deterministic;
  return error_count() == errors;
}
