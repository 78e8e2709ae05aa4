/* The gradient norm and the updates: one pass over each array in chunks, bound by memory. */
#include "kernels/cpu/common/parallel.h"
#include "kernels/cpu/common/span.h"
#include "kernels/kernels.h"

#include <math.h>

enum { ELEMENT_COST = 8 };

void cpu_squared_norm(const squared_norm_args *args) {
  double total = 0;
  for (int i = 0; i < args->count; i++) {
    double sum = 0;
    array in = array_matrix(&args->arrays[i], 0);
    array out = array_dense(&sum, GT_F64, GT_CPU, &GT_SHAPE(1, 1));
    cpu_reduce(&(reduce_args){.function = REDUCE_SUM_SQUARES, .out = &out, .in = &in});
    total += sum;
  }
  *args->out = total;
}

typedef struct update_plan {
  const update_item *item;
  update_kind kind;
  update_settings settings;
  double gradient_scale, lr;
  double decay;           /* what the parameter is multiplied by */
  double penalty;         /* how much of the parameter is added to the gradient */
  double step_size;       /* AdamW's, with the first moment's bias correction */
  double root_correction; /* the second's, for its square root */
} update_plan;

typedef void update_function(update_plan plan, void *updated, const void *parameter,
                             const void *gradient, int64_t first, int64_t count);

#define DEFINE_ADAMW(name, type, root)                                                             \
  MULTIVERSIONED static void name(update_plan plan, void *updated, const void *parameter,          \
                                  const void *gradient, int64_t first, int64_t count) {            \
    typedef type real;                                                                             \
    real *mean = (real *)plan.item->mean + first;                                                  \
    real *square = (real *)plan.item->square + first;                                              \
    /* With no branch in it, the loop is vectorised. */                                            \
    const bool has_most = plan.settings.amsgrad != 0;                                              \
    real *most = has_most ? (real *)plan.item->max_square + first : square;                        \
    const real penalty = (real)plan.penalty;                                                       \
    INDEPENDENT                                                                                    \
    for (int64_t i = 0; i < count; i++) {                                                          \
      real old = ((const real *)parameter)[i];                                                     \
      real g = ((const real *)gradient)[i] * (real)plan.gradient_scale;                            \
      g += penalty * (penalty != 0 ? old : 0);                                                     \
      real m = mean[i] + (g - mean[i]) * (real)(1 - plan.settings.beta1);                          \
      real v = square[i] * (real)plan.settings.beta2 + g * g * (real)(1 - plan.settings.beta2);    \
      real held = most[i];                                                                         \
      real earlier = has_most ? held : 0;                                                          \
      mean[i] = m;                                                                                 \
      square[i] = v;                                                                               \
      v = most[i] = earlier > v ? earlier : v;                                                     \
      real direction = m / (root(v) * (real)plan.root_correction + (real)plan.settings.epsilon);   \
      ((real *)updated)[i] = old * (real)plan.decay - (real)plan.step_size * direction;            \
    }                                                                                              \
  }
DEFINE_ADAMW(adamw_f32, float, sqrtf)
DEFINE_ADAMW(adamw_f64, double, sqrt)

#define DEFINE_SGD(name, type)                                                                     \
  MULTIVERSIONED static void name(update_plan plan, void *updated, const void *parameter,          \
                                  const void *gradient, int64_t first, int64_t count) {            \
    typedef type real;                                                                             \
    real momentum = (real)plan.settings.momentum;                                                  \
    real *mean = plan.item->mean && momentum != 0 ? (real *)plan.item->mean + first : NULL;        \
    real kept = plan.settings.step > 1 ? (real)(1 - plan.settings.dampening) : 1;                  \
    bool nesterov = plan.settings.nesterov != 0;                                                   \
    INDEPENDENT                                                                                    \
    for (int64_t i = 0; i < count; i++) {                                                          \
      real old = ((const real *)parameter)[i];                                                     \
      real g = ((const real *)gradient)[i] * (real)plan.gradient_scale + (real)plan.penalty * old; \
      if (mean) {                                                                                  \
        mean[i] = mean[i] * momentum + g * kept;                                                   \
        g = nesterov ? g + momentum * mean[i] : mean[i];                                           \
      }                                                                                            \
      ((real *)updated)[i] = old * (real)plan.decay - (real)plan.lr * g;                           \
    }                                                                                              \
  }
DEFINE_SGD(sgd_f32, float)
DEFINE_SGD(sgd_f64, double)

static update_function *function_for(update_kind kind, gt_dtype compute) {
  if (kind == UPDATE_SGD)
    return compute == GT_F32 ? sgd_f32 : sgd_f64;
  return compute == GT_F32 ? adamw_f32 : adamw_f64;
}

static void update_range(const void *context, int64_t begin, int64_t end, void *scratch) {
  (void)scratch;
  const update_plan *plan = context;
  const update_item *item = plan->item;
  gt_dtype dtype = item->parameter.dtype;
  gt_dtype compute = dtype_compute(dtype);
  chunk parameters;
  chunk gradients;
  for (int64_t first = begin; first < end; first += CHUNK) {
    span parameter = span_part((span){item->parameter.data, dtype, 1, end}, first, CHUNK);
    span gradient = span_part((span){(void *)item->gradient, dtype, 1, end}, first, CHUNK);
    void *updated = span_target(parameter, compute, &parameters);
    function_for(plan->kind, compute)(*plan, updated, span_read(parameter, compute, &parameters),
                                      span_read(gradient, compute, &gradients), first,
                                      parameter.count);
    span_write(parameter, compute, updated);
    if (item->low)
      span_write(span_part((span){item->low, item->low_dtype, 1, end}, first, CHUNK), dtype,
                 parameter.data);
  }
}

void cpu_update(const update_args *args) {
  double gradient_scale = args->gradient_scale ? *args->gradient_scale : 1;
  if (gradient_scale < 0)
    return;
  for (int i = 0; i < args->count; i++) {
    const update_item *item = &args->items[i];
    const update_settings *s = item->settings;
    const double lr = *args->lr * s->lr_factor;
    const double factor = item->gradient_factor ? *item->gradient_factor : gradient_scale;
    update_plan plan = {.item = item,
                        .kind = args->kind,
                        .settings = *s,
                        .gradient_scale = s->maximize != 0 ? -factor : factor,
                        .lr = lr,
                        .decay = s->decoupled != 0 ? 1 - lr * s->weight_decay : 1,
                        .penalty = s->decoupled != 0 ? 0 : s->weight_decay,
                        .step_size = lr,
                        .root_correction = 1};
    if (s->bias_correction != 0) {
      plan.step_size = lr / (1 - pow(s->beta1, s->step));
      plan.root_correction = 1 / sqrt(1 - pow(s->beta2, s->step));
    }
    cpu_parallel(update_range, &plan, array_count(&item->parameter), ELEMENT_COST, 0);
    if (item->maximum) {
      const array all = array_matrix(&item->parameter, 0);
      const array out = array_dense(item->maximum, GT_F32, GT_CPU, &GT_SHAPE(1, 1));
      cpu_reduce(&(reduce_args){REDUCE_MAX_ABS, &out, &all});
    }
  }
}
