/* A plan is timed when it is made, since the step that follows may already be captured. */
#include "kernels/cuda/cudnn/convolution_plan.h"

#include "kernels/cuda/common/contest.h"
#include "runtime/cache.h"
#include "runtime/device.h"
#include "runtime/error.h"
#include "runtime/room.h"

enum { PLAN_CAPACITY = 2048, TIMED_ENGINES = 6, SPATIAL_DIMS = 2, LAUNCH_NANOSECONDS = 40000 };

/* Below this many multiplications, every engine takes about as long as a launch. */
static const double FEWEST_TIMED_PRODUCTS = 1 << 22;
/* An engine's workspace may be this large, or as large as all its operands. */
static const size_t ALLOWED_WORKSPACE_BYTES = 128 << 20;

/* These lose accuracy that the dtype promises. */
static const unsigned INEXACT = CUDNN_NOTE(DOWN_CONVERT_INPUTS) | CUDNN_NOTE(FFT) |
                                CUDNN_NOTE(REDUCED_PRECISION_REDUCTION) | CUDNN_NOTE(WINOGRAD);

static timing_budget budget = {.first_seconds = 10};

/* It has no padding. */
typedef struct plan_key {
  convolution_geometry geometry;
  int64_t x[4], weight[4];
  gt_dtype dtype;
  convolution_operand result;
  int32_t accumulate;
  unsigned refused_notes;
} plan_key;

/* cuDNN's names for the parts of the pass that gives each operand. */
static const struct {
  cudnnBackendDescriptorType_t operation;
  cudnnBackendAttributeName_t operands[CONVOLUTION_OPERANDS], options, alpha, beta;
} NAMES[] = {
#define NAMES_OF(kind, pass, x, weight, y)                                                         \
  {                                                                                                \
    CUDNN_BACKEND_OPERATION_CONVOLUTION_##kind##_DESCRIPTOR,                                       \
        {NAME_OF(pass, x), NAME_OF(pass, weight), NAME_OF(pass, y)}, NAME_OF(pass, CONV_DESC),     \
        NAME_OF(pass, ALPHA), NAME_OF(pass, BETA)                                                  \
  }
#define NAME_OF(pass, part) CUDNN_ATTR_OPERATION_CONVOLUTION_##pass##_##part
    [CONVOLUTION_X] = NAMES_OF(BACKWARD_DATA, BWD_DATA, DX, W, DY),
    [CONVOLUTION_WEIGHT] = NAMES_OF(BACKWARD_FILTER, BWD_FILTER, X, DW, DY),
    [CONVOLUTION_Y] = NAMES_OF(FORWARD, FORWARD, X, W, Y)};

static cudnn_descriptor describe_geometry(cudnn_plan *plan, const convolution_geometry *g) {
  const cudnnDataType_t compute = CUDNN_DATA_FLOAT;
  const cudnnConvolutionMode_t mode = CUDNN_CROSS_CORRELATION;
  const int64_t dims = SPATIAL_DIMS;
  cudnn_descriptor made = cudnn_describe(plan, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
  cudnn_set(plan, made, CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, 1, &compute);
  cudnn_set(plan, made, CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, 1, &mode);
  cudnn_set(plan, made, CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, 1, &dims);
  cudnn_set(plan, made, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, dims, g->padding);
  cudnn_set(plan, made, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, dims, g->padding);
  cudnn_set(plan, made, CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, dims, g->dilation);
  cudnn_set(plan, made, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, dims, g->stride);
  cudnn_finalize(plan, made);
  return made;
}

/* cuDNN infers the groups from the shapes, and the order from every stride, even a lone element's.
 */
static void describe_pass(cudnn_plan *plan, const convolution_pass *pass) {
  const float alpha = 1;
  const float beta = pass->accumulate;
  cudnn_descriptor operation = cudnn_describe(plan, NAMES[pass->result].operation);
  for (int i = 0; i < CONVOLUTION_OPERANDS; i++) {
    const array *given = pass->operands[i];
    array layout = array_in_order(NULL, given->dtype, GT_CUDA, &given->shape, CHANNELS_LAST);
    cudnn_link(plan, operation, NAMES[pass->result].operands[i],
               cudnn_operand(plan, i, &layout).descriptor);
  }
  cudnn_link(plan, operation, NAMES[pass->result].options, describe_geometry(plan, pass->geometry));
  cudnn_set(plan, operation, NAMES[pass->result].alpha, CUDNN_TYPE_FLOAT, 1, &alpha);
  cudnn_set(plan, operation, NAMES[pass->result].beta, CUDNN_TYPE_FLOAT, 1, &beta);
  cudnn_add_operation(plan, operation);
}

void convolution_addresses(const convolution_pass *pass, void **addresses) {
  for (int i = 0; i < CONVOLUTION_OPERANDS; i++)
    addresses[i] = pass->operands[i]->data;
}

typedef struct trial {
  cudnn_plan *plan;
  cudnn_engine engines[TIMED_ENGINES];
  void *addresses[CONVOLUTION_OPERANDS];
  void *workspace;
} trial;

static bool run_engine(void *context, int index) {
  trial *t = context;
  t->plan->engine = t->engines[index];
  return cudnn_plan_execute(t->plan, t->addresses, t->workspace) == CUDNN_STATUS_SUCCESS;
}

/* With no room to time them, it is the one that needs the least. */
static int fastest_engine(trial *t, int count, const convolution_pass *pass) {
  size_t most_bytes = 0;
  int leanest = 0;
  for (int i = 0; i < count; i++) {
    most_bytes = t->engines[i].bytes > most_bytes ? t->engines[i].bytes : most_bytes;
    leanest = t->engines[i].bytes < t->engines[leanest].bytes ? i : leanest;
  }
  storage *workspace = storage_create_if_room(GT_CUDA, most_bytes);
  storage *spare = storage_create_if_room(
      GT_CUDA, pass->accumulate ? array_bytes(pass->operands[pass->result]) : 0);
  int fastest = leanest;
  if (workspace && spare) {
    convolution_addresses(pass, t->addresses);
    if (pass->accumulate)
      t->addresses[pass->result] = spare->data;
    t->workspace = workspace->data;
    fastest = contest_winner(&(contest){run_engine, t, count, LAUNCH_NANOSECONDS});
  }
  storage_release(workspace);
  storage_release(spare);
  return fastest;
}

static void make_plan(cudnn_plan *plan, const convolution_pass *pass, unsigned refused_notes) {
  double started = timing_clock();
  double products = (double)array_count(pass->operands[CONVOLUTION_Y]) *
                    (double)shape_span(&pass->operands[CONVOLUTION_WEIGHT]->shape, 1, 4);
  bool is_timed = !settings.deterministic && !settings.capturing &&
                  products >= FEWEST_TIMED_PRODUCTS && budget_allows(&budget);
  cudnn_limits limits = {refused_notes, .precompiled = true};
  for (int i = 0; i < CONVOLUTION_OPERANDS; i++)
    limits.most_bytes += array_bytes(pass->operands[i]);
  if (limits.most_bytes < ALLOWED_WORKSPACE_BYTES)
    limits.most_bytes = ALLOWED_WORKSPACE_BYTES;
  trial t = {plan};
  describe_pass(plan, pass);
  int count = cudnn_plan_engines(plan, &limits, t.engines, is_timed ? TIMED_ENGINES : 1);
  int fastest = count > 1 ? fastest_engine(&t, count, pass) : count - 1;
  if (fastest < 0)
    plan->status = CUDNN_STATUS_NOT_SUPPORTED;
  else
    plan->engine = t.engines[fastest];
  if (is_timed)
    budget_charge(&budget, started);
}

static bool suits_cudnn(const convolution_pass *pass) {
  for (int i = 0; i < CONVOLUTION_OPERANDS; i++) {
    const array *operand = pass->operands[i];
    if (operand->dtype == GT_F64 || array_count(operand) == 0 ||
        (uintptr_t)operand->data % CUDNN_ALIGNMENT)
      return false;
  }
  return true;
}

cudnn_plan *convolution_plan_for(const convolution_pass *pass) {
  static cache plans = {PLAN_CAPACITY, cudnn_plan_destroy};
  if (!suits_cudnn(pass))
    return NULL;
  const array *x = pass->operands[CONVOLUTION_X];
  plan_key key = {*pass->geometry, .dtype = x->dtype, pass->result, pass->accumulate, INEXACT};
  memcpy(key.x, x->shape.dims, sizeof key.x);
  memcpy(key.weight, pass->operands[CONVOLUTION_WEIGHT]->shape.dims, sizeof key.weight);
  if (x->dtype == GT_F32 && !convolution_tf32)
    key.refused_notes |= CUDNN_NOTE(TENSOR_CORE);
  if (settings.deterministic)
    key.refused_notes |= CUDNN_NOTE(NONDETERMINISTIC);
  cudnn_plan *plan = cache_find(&plans, &key, sizeof key);
  if (!plan) {
    plan = cache_add(&plans, &key, sizeof key, sizeof *plan);
    make_plan(plan, pass, key.refused_notes);
  }
  return plan->status == CUDNN_STATUS_SUCCESS ? plan : NULL;
}
