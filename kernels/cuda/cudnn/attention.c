/* Which attention calls cuDNN serves, and the cache of their plans. */
#include "kernels/attention_sequences.h"
#include "kernels/cuda/attention/backends.h"
#include "kernels/cuda/cudnn/attention_graph.h"
#include "kernels/cuda/cudnn/graph.h"
#include "runtime/cache.h"
#include "runtime/cuda.h"
#include "runtime/device.h"

enum {
  OLDEST_VERSION = 91600, /* earlier ones mishandle a partial last tile of keys */
  VECTOR_ELEMENTS = CUDNN_ALIGNMENT / 2,
  LARGEST_GRID_SIDE = 65535,
  LARGEST_HEAD = 128,
  HOPPER = 90,
  FEWEST_QUERIES_TO_GAIN = 256,
  MOST_PLANS_TO_GAIN = 32,
};

/* A plan takes up to a second to build, which a smaller problem would hardly ever repay. */
static const double fewest_flops_to_gain = 8e9;

static cache plans = {128, cudnn_plan_destroy};

typedef struct operand_list {
  const array *arrays[ATTENTION_OPERANDS];
  int count;
} operand_list;

static operand_list operands_of(const attention_args *args,
                                const attention_backward_args *backward) {
  operand_list list = {{&args->query, &args->key, &args->value, &args->out, &args->lse},
                       OPERAND_DOUT};
  if (backward) {
    list.arrays[OPERAND_DOUT] = &backward->dout;
    list.arrays[OPERAND_DQUERY] = &backward->dquery;
    list.arrays[OPERAND_DKEY] = &backward->dkey;
    list.arrays[OPERAND_DVALUE] = &backward->dvalue;
    list.count = ATTENTION_OPERANDS;
  }
  return list;
}

/* The elements from the first to just past the last. */
static int64_t span_of(const array *a) {
  int64_t span = 1;
  for (int d = 0; d < a->shape.ndim; d++)
    span += (a->shape.dims[d] - 1) * a->stride[d];
  return span;
}

/* cuDNN does not check these itself: it gives wrong values. */
static const char *layout_refusal(const array *a) {
  const int64_t *dims = a->shape.dims;
  if (dims[ATTENTION_CHANNEL] % VECTOR_ELEMENTS || dims[ATTENTION_CHANNEL] > LARGEST_HEAD)
    return "it needs head sizes that are multiples of 8, up to 128";
  if ((uintptr_t)a->data % CUDNN_ALIGNMENT)
    return "it needs tensors that start on a 16-byte boundary";
  for (int d = 0; d < ATTENTION_CHANNEL; d++) {
    if (dims[d] > 1 && (a->stride[d] == 0 || a->stride[d] % VECTOR_ELEMENTS))
      return "it needs strides that are positive multiples of 16 bytes";
  }
  if (span_of(a) > INT32_MAX || dims[ATTENTION_ROW] > LARGEST_GRID_SIDE ||
      dims[ATTENTION_HEAD] > LARGEST_GRID_SIDE)
    return "the tensors are too large for it";
  return NULL;
}

/* Only for a call with no starts or lengths, where every row has the same. */
static sequence only_sequence(const attention_args *args) {
  sequence_table table = sequence_table_of(args);
  return sequence_at(&table, 0, 0, NULL);
}

static bool hides_later_keys(const sequence *s) {
  return s->upper < s->keys - 1;
}

static const char *mask_refusal(const attention_args *args) {
  if (args->query_starts || args->key_lengths)
    return "it is unsafe on empty sequences, so it takes no starts or key lengths";
  sequence s = only_sequence(args);
  if (s.queries < 2 || s.keys < 2)
    return "it needs at least two queries and two keys";
  if (s.lower > 1 - s.queries)
    return "it takes no sliding window";
  if (hides_later_keys(&s) && (s.upper != 0 || s.keys > s.queries))
    return "its causal mask must lie on the main diagonal and leave no key unused";
  return NULL;
}

const char *cudnn_attention_refusal(const attention_args *forward,
                                    const attention_backward_args *backward) {
  if (!dtype_is_half(forward->query.dtype))
    return "it takes only f16 and bf16";
  if (forward->dropout > 0)
    return "its dropout would draw a different mask";
  if (forward->bias)
    return "it takes no bias";
  if (!((float)forward->scale > 0))
    return "it needs a positive scale";
  if (backward && settings.deterministic)
    return "its backward pass is not deterministic";
  if ((uintptr_t)forward->lse.data % CUDNN_ALIGNMENT)
    return "it needs a logsumexp that starts on a 16-byte boundary";
  if (cudnnGetVersion() < OLDEST_VERSION)
    return "its version is older than 9.16";
  const char *refusal = mask_refusal(forward);
  operand_list list = operands_of(forward, backward);
  for (int i = 0; i < list.count && !refusal; i++) {
    if (i != OPERAND_LSE)
      refusal = layout_refusal(list.arrays[i]);
  }
  return refusal;
}

static array heads_first(const array *a, attention_operand which) {
  if (which == OPERAND_LSE) {
    const int64_t *dims = a->shape.dims;
    return array_dense(a->data, a->dtype, a->device, &GT_SHAPE(dims[0], dims[1], dims[2], 1));
  }
  array view = array_transpose(a, ATTENTION_TOKEN, ATTENTION_HEAD);
  /* A dimension of size 1 may have any stride here, but cuDNN needs an aligned one. */
  for (int d = 0; d < ATTENTION_CHANNEL; d++) {
    if (view.shape.dims[d] == 1)
      view.stride[d] = span_of(a);
  }
  return view;
}

/* NULL if there is none and it may not be built. A plan that has failed is cached too, so that it
 * is tried only once. */
static cudnn_plan *plan_for(const attention_args *args, const attention_backward_args *backward,
                            bool may_build) {
  sequence s = only_sequence(args);
  attention_problem problem = {.dtype = args->query.dtype,
                               .scale = (float)args->scale,
                               .causal = hides_later_keys(&s),
                               .backward = backward != NULL,
                               .deterministic = settings.deterministic};
  operand_list list = operands_of(args, backward);
  for (int i = 0; i < list.count; i++) {
    array view = heads_first(list.arrays[i], (attention_operand)i);
    memcpy(problem.operands[i].dims, view.shape.dims, sizeof problem.operands[i].dims);
    memcpy(problem.operands[i].strides, view.stride, sizeof problem.operands[i].strides);
  }
  cudnn_plan *plan = cache_find(&plans, &problem, sizeof problem);
  if (!plan && may_build) {
    plan = cache_add(&plans, &problem, sizeof problem, sizeof *plan);
    cudnn_attention_graph(plan, &problem);
    cudnn_plan_compile(plan);
  }
  return plan;
}

bool cudnn_attention_is_faster(const attention_args *forward,
                               const attention_backward_args *backward) {
  sequence s = only_sequence(forward);
  double flops = 2 * (double)(array_count(&forward->query) + array_count(&forward->out)) *
                 (double)s.keys / (hides_later_keys(&s) ? 2 : 1);
  if (gpu.architecture < HOPPER || s.queries < FEWEST_QUERIES_TO_GAIN ||
      flops < fewest_flops_to_gain)
    return false;
  /* A program whose shapes keep changing would spend its time on plans. But a deterministic result
   * must not depend on which calls came before. */
  const cudnn_plan *plan =
      plan_for(forward, backward, plans.count < MOST_PLANS_TO_GAIN || settings.deterministic);
  return plan && plan->status == CUDNN_STATUS_SUCCESS;
}

static void run(const attention_args *args, const attention_backward_args *backward) {
  operand_list list = operands_of(args, backward);
  void *addresses[ATTENTION_OPERANDS] = {NULL};
  for (int i = 0; i < list.count; i++)
    addresses[i] = list.arrays[i]->data;
  cudnn_plan_run(plan_for(args, backward, true), addresses,
                 backward ? "attention's gradient" : "attention");
}

void cudnn_attention(const attention_args *args) {
  run(args, NULL);
}

void cudnn_attention_backward(const attention_backward_args *args) {
  run(&args->forward, args);
}
