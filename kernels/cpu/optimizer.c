/* The gradient norm and AdamW: one pass over each array in chunks, bound by memory. */
#include "kernels/cpu/parallel.h"
#include "kernels/cpu/span.h"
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

typedef struct adamw_plan {
  const adamw_item *item;
  double gradient_scale, beta1, beta2, epsilon;
  double decay;           /* what the parameter is multiplied by */
  double step_size;       /* with the first moment's bias correction */
  double root_correction; /* the second's, for its square root */
} adamw_plan;

#define DEFINE_UPDATE(name, type, root)                                                            \
  MULTIVERSIONED static void name(adamw_plan plan, void *updated, const void *parameter,           \
                                  const void *gradient, int64_t first, int64_t count) {            \
    typedef type real;                                                                             \
    real *mean = (real *)plan.item->mean + first;                                                  \
    real *square = (real *)plan.item->square + first;                                              \
    INDEPENDENT                                                                                    \
    for (int64_t i = 0; i < count; i++) {                                                          \
      real g = ((const real *)gradient)[i] * (real)plan.gradient_scale;                            \
      real m = mean[i] + (g - mean[i]) * (real)(1 - plan.beta1);                                   \
      real v = square[i] * (real)plan.beta2 + g * g * (real)(1 - plan.beta2);                      \
      real direction = m / (root(v) * (real)plan.root_correction + (real)plan.epsilon);            \
      mean[i] = m;                                                                                 \
      square[i] = v;                                                                               \
      ((real *)updated)[i] =                                                                       \
          ((const real *)parameter)[i] * (real)plan.decay - (real)plan.step_size * direction;      \
    }                                                                                              \
  }
DEFINE_UPDATE(update_f32, float, sqrtf)
DEFINE_UPDATE(update_f64, double, sqrt)

static void adamw_range(const void *context, int64_t begin, int64_t end, void *scratch) {
  (void)scratch;
  const adamw_plan *plan = context;
  const adamw_item *item = plan->item;
  gt_dtype dtype = item->parameter.dtype;
  gt_dtype compute = dtype_compute(dtype);
  chunk parameters;
  chunk gradients;
  for (int64_t first = begin; first < end; first += CHUNK) {
    span parameter = span_part((span){item->parameter.data, dtype, 1, end}, first, CHUNK);
    span gradient = span_part((span){(void *)item->gradient, dtype, 1, end}, first, CHUNK);
    void *updated = span_target(parameter, compute, &parameters);
    (compute == GT_F32 ? update_f32 : update_f64)(
        *plan, updated, span_read(parameter, compute, &parameters),
        span_read(gradient, compute, &gradients), first, parameter.count);
    span_write(parameter, compute, updated);
    if (item->low)
      span_write(span_part((span){item->low, item->low_dtype, 1, end}, first, CHUNK), dtype,
                 parameter.data);
  }
}

void cpu_adamw(const adamw_args *args) {
  double gradient_scale = args->gradient_scale ? *args->gradient_scale : 1;
  if (gradient_scale < 0)
    return;
  for (int i = 0; i < args->count; i++) {
    const adamw_item *item = &args->items[i];
    double lr = *args->lr * item->lr_scale;
    adamw_plan plan = {.item = item,
                       .gradient_scale = gradient_scale,
                       .beta1 = args->beta1,
                       .beta2 = args->beta2,
                       .epsilon = args->epsilon,
                       .decay = 1 - lr * item->weight_decay,
                       .step_size = lr / (1 - pow(args->beta1, *item->step)),
                       .root_correction = 1 / sqrt(1 - pow(args->beta2, *item->step))};
    cpu_parallel(adamw_range, &plan, array_count(&item->parameter), ELEMENT_COST, 0);
  }
}
