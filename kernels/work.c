#include "kernels/work.h"

#include "kernels/batch_norm.h"
#include "kernels/convolution.h"
#include "kernels/experts.h"
#include "kernels/fp8.h"
#include "kernels/fused.h"
#include "kernels/group_norm.h"
#include "kernels/pooling.h"
#include "kernels/resample.h"
#include "kernels/speeds.h"
#include "runtime/allocator.h"
#include "runtime/prediction.h"
#include "runtime/settings.h"

#include <string.h>

/* An element that a stride of 0 repeats counts once. */
static double distinct_elements(const gt_shape *shape, const int64_t *strides) {
  double count = 1;
  for (int d = 0; d < shape->ndim; d++)
    count *= strides[d] || shape->dims[d] == 0 ? (double)shape->dims[d] : 1;
  return count;
}

static double bytes_of(const array *const *arrays, size_t count) {
  double bytes = 0;
  for (size_t i = 0; i < count; i++)
    if (arrays[i])
      bytes += distinct_elements(&arrays[i]->shape, arrays[i]->stride) *
               (double)gt_dtype_size(arrays[i]->dtype);
  return bytes;
}

/* Each array is read or written once for each time that it is listed, and may be NULL. */
#define MOVES(...)                                                                                 \
  (w->bytes += bytes_of((const array *[]){__VA_ARGS__},                                            \
                        sizeof((const array *[]){__VA_ARGS__}) / sizeof(void *)))

static int64_t last_size(const array *a) {
  return a->shape.dims[a->shape.ndim - 1];
}

/* The result has `columns`, and each of its elements sums `terms`. */
static void as_product(kernel_work *w, gt_dtype dtype, bool tf32, int64_t columns, int64_t terms) {
  w->dtype = dtype == GT_F32 && tf32 ? "tf32" : gt_dtype_name(dtype);
  w->sizes[1] = (double)columns;
  w->sizes[2] = (double)terms;
  w->sizes[0] = w->flops > 0 ? w->flops / (2 * w->sizes[1] * w->sizes[2]) : 0;
}

static void describe_matmul(kernel_work *w, const matmul_args *a) {
  MOVES(a->out, a->a, a->b, a->pre_activation, a->accumulate ? a->out : NULL);
  as_product(w, a->a->dtype, settings.matmul_tf32, last_size(a->out), last_size(a->a));
  if (a->activation != MAP_COPY)
    w->kernel = "matmul_activation";
}

static void describe_weight_gradient(kernel_work *w, const weight_gradient_args *a) {
  MOVES(a->weight, a->dy, a->x, a->accumulate ? a->weight : NULL);
  as_product(w, a->x->dtype, settings.matmul_tf32, last_size(a->x), a->x->shape.dims[0]);
  if (a->bias)
    w->kernel = "weight_bias_gradient";
}

static void describe_fp8_matmul(kernel_work *w, const fp8_matmul_args *a) {
  MOVES(a->out, a->a, a->b, a->accumulate ? a->out : NULL);
  as_product(w, GT_BF16, false, last_size(a->out), last_size(a->a));
  w->kernel = "matmul";
  w->dtype = "fp8";
}

/* It runs as fast as a plain product of all the rows, but reads every group's matrix. */
static void describe_grouped_product(kernel_work *w, const grouped_product_args *a) {
  MOVES(a->weights);
  as_product(w, a->out->dtype, false, last_size(a->out), last_size(a->in.values));
  w->bytes += (double)a->groups.expected_rows * (w->sizes[1] + w->sizes[2]) *
              (double)gt_dtype_size(a->out->dtype);
}

static void describe_grouped_gradient(kernel_work *w, const grouped_gradient_args *a) {
  const array *left = a->left.values;
  MOVES(a->out, a->accumulate ? a->out : NULL);
  as_product(w, left->dtype, false, last_size(a->out),
             max64(a->groups.expected_rows / max64(a->groups.groups, 1), 1));
  w->bytes += (double)(a->groups.expected_rows * (last_size(left) + last_size(a->right.values))) *
              (double)gt_dtype_size(left->dtype);
}

static double expected_share(const row_groups *groups) {
  return (double)groups->expected_rows / (double)max64(groups->rows, 1);
}

static void as_convolution(kernel_work *w, const array *out, const array *weight) {
  w->kernel = "convolution";
  if (weight)
    as_product(w, out->dtype, convolution_tf32, weight->shape.dims[0],
               shape_span(&weight->shape, 1, weight->shape.ndim));
}

/* A kernel works on whole tiles of queries and keys. */
static double tile_waste(int64_t tokens) {
  enum { TILE = 128 };
  return tokens < TILE ? 1 : (double)(ceil_div(tokens, TILE) * TILE) / (double)tokens;
}

static void describe_attention(kernel_work *w, const attention_args *a) {
  const int64_t *dims = a->query.shape.dims;
  MOVES(&a->query, &a->key, &a->value, &a->out, a->bias);
  w->kernel = a->causal ? "causal_attention" : "attention";
  w->dtype = gt_dtype_name(a->query.dtype);
  w->sizes[0] = (double)(dims[0] * dims[2]);
  w->sizes[1] = (double)a->longest_key;
  w->sizes[2] = (double)dims[3];
  w->flops *= tile_waste(dims[1]) * tile_waste(a->key.shape.dims[1]);
}

/* The queries' gradient is summed in f32. */
static void describe_attention_backward(kernel_work *w, const attention_backward_args *a) {
  describe_attention(w, &a->forward);
  MOVES(&a->dout, &a->dquery, &a->dkey, &a->dvalue);
  w->kernel = a->forward.causal ? "causal_attention_backward" : "attention_backward";
  w->workspace_bytes = (double)array_count(&a->dquery) * sizeof(float);
}

static void describe_fused(kernel_work *w, const fused_args *a) {
  for (const fused_instruction *i = a->instructions; i < a->instructions + a->instruction_count;
       i++) {
    if (i->kind != FUSED_LOAD && i->kind != FUSED_STORE)
      continue;
    /* A guarded load is of one of the parts that are being joined. */
    const double share = i->kind == FUSED_LOAD && i->guard >= 0 ? 0.5 : 1;
    w->bytes += share * distinct_elements(&a->space, a->accesses[i->slot].element.step) *
                (double)gt_dtype_size((gt_dtype)i->dtype);
  }
}

static void describe_update(kernel_work *w, const update_args *a) {
  for (const update_item *item = a->items; item < a->items + a->count; item++) {
    const gt_dtype dtype = item->parameter.dtype;
    const size_t moments = (size_t) !!item->mean + !!item->square + !!item->max_square;
    w->bytes +=
        (double)array_count(&item->parameter) *
        (double)(3 * gt_dtype_size(dtype) + 2 * moments * gt_dtype_size(dtype_compute(dtype)) +
                 (item->low ? gt_dtype_size(item->low_dtype) : 0));
  }
}

static void describe_squared_norm(kernel_work *w, const squared_norm_args *a) {
  w->kernel = "reduce";
  for (int i = 0; i < a->count; i++)
    MOVES(&a->arrays[i]);
}

/* clang-format off */
#define EACH_WORK(X)                                                                               \
  X(map, MOVES(a->out, a->in[0].array, a->in[1].array, a->in[2].array))                            \
  X(fused, describe_fused(w, a))                                                                   \
  X(arange, MOVES(a->out))                                                                         \
  X(random, MOVES(a->out))                                                                         \
  X(dropout, MOVES(a->out, a->in))                                                                 \
  X(reduce, MOVES(a->out, a->in, a->index))                                                        \
  X(softmax, MOVES(a->out, a->in))                                                                 \
  X(softmax_backward, MOVES(a->in_gradient, a->out, a->out_gradient))                              \
  X(cumsum, MOVES(a->out, a->in))                                                                  \
  X(require, MOVES(a->out, a->holds))                                                              \
  X(scan, MOVES(a->out, a->in))                                                                    \
  X(sort, MOVES(a->values, a->indices, a->in))                                                     \
  X(search, MOVES(a->out, a->sorted, a->values))                                                   \
  X(topk, MOVES(a->values, a->indices, a->in))                                                     \
  X(gather, MOVES(a->index, a->values, a->values))                                                 \
  X(scatter_add, MOVES(a->index, a->values, a->values, a->values))                                 \
  X(scatter, MOVES(a->where.index, a->where.values, a->where.values, a->whole, a->base))           \
  X(locate, MOVES(a->out, a->index[0], a->index[1]))                                               \
  X(nonzero, MOVES(a->mask, a->out))                                                               \
  X(matmul, describe_matmul(w, a))                                                                 \
  X(weight_gradient, describe_weight_gradient(w, a))                                               \
  X(norm, MOVES(a->out, a->x, a->addend, a->sum))                                                  \
  X(norm_backward, MOVES(a->dx, a->dy, a->x, a->dsum, a->daddend))                                 \
  X(cross_entropy, MOVES(a->shard.logits, a->gradient))                                            \
  X(cross_entropy_merge, MOVES(a->summaries, a->merged))                                           \
  X(cross_entropy_backward, MOVES(a->shard.logits, a->gradient))                                   \
  X(attention, describe_attention(w, a))                                                           \
  X(attention_backward, describe_attention_backward(w, a))                                         \
  X(squared_norm, describe_squared_norm(w, a))                                                     \
  X(update, describe_update(w, a))                                                                 \
  X(batch_moments, MOVES(a->x))                                                                    \
  X(batch_norm, MOVES(a->out, a->x, a->residual, a->mask, a->mean || a->moments ? NULL : a->x))    \
  X(batch_norm_backward, MOVES(a->dy, a->x, a->addend, a->masked, a->dx, a->dx, a->dx))            \
  X(convolution, MOVES(a->out, a->x); as_convolution(w, a->out, a->weight))                        \
  X(convolution_backward, MOVES(a->out_gradient, a->x_gradient, a->x);                             \
    as_convolution(w, a->out_gradient, a->weight ? a->weight : a->weight_gradient))                \
  X(quantize, MOVES(a->in, a->plain, a->transposed))                                               \
  X(fp8_matmul, describe_fp8_matmul(w, a))                                                         \
  X(grouped_product, describe_grouped_product(w, a))                                               \
  X(grouped_gradient, describe_grouped_gradient(w, a))                                             \
  X(route, MOVES(a->choices, a->choices, a->choices, a->choices))                                  \
  X(gate, MOVES(a->gated, a->before, a->before_gradient); w->bytes *= expected_share(&a->groups))  \
  X(combine, MOVES(a->rows); w->bytes *= expected_share(&a->groups); MOVES(a->out))                \
  X(pool, MOVES(a->out, a->in, a->places))                                                         \
  X(pool_backward, MOVES(a->din, a->dout, a->places))                                              \
  X(group_norm, MOVES(a->out, a->x))                                                               \
  X(group_norm_backward, MOVES(a->dx, a->dy, a->x))                                                \
  X(resample, MOVES(a->to, a->from))                                                               \
  X(window_argmax, MOVES(a->places, a->in))
/* clang-format on */

#define AS_FUNCTION(name, description)                                                             \
  static void work_of_##name(kernel_work *w, const void *args) {                                   \
    const name##_args *a = args;                                                                   \
    description;                                                                                   \
  }
#define AS_ROW(name, description) {#name, work_of_##name},

EACH_WORK(AS_FUNCTION)
static const struct {
  const char *name;
  void (*describe)(kernel_work *w, const void *args);
} ROWS[] = {EACH_WORK(AS_ROW)};

void work_imagine(const char *name, const void *args, double flop_count) {
  kernel_work work = {name, "bf16", .flops = flop_count};
  for (size_t i = 0; i < sizeof ROWS / sizeof *ROWS; i++) {
    if (name[0] == ROWS[i].name[0] && !strcmp(name, ROWS[i].name)) {
      ROWS[i].describe(&work, args);
      break;
    }
  }
  if (work.workspace_bytes > 0)
    storage_release(storage_create(GT_CUDA, (size_t)work.workspace_bytes));
  if (prediction.on)
    prediction_add_kernel(speeds_seconds(&work));
}
