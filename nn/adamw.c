/* Whatever changes between steps is a tensor on the device, so the host never waits, and a graph
 * can replay a step, even one that overflows. */
#include "engine/capture.h"
#include "engine/gradient.h"
#include "engine/job.h"
#include "engine/launch.h"
#include "gestalt/creation.h"
#include "gestalt/elementwise.h"
#include "nn/gradients.h"
#include "nn/scaler.h"
#include "runtime/error.h"
#include "runtime/options.h"

#include <stdlib.h>

#define STEP "gt_optimizer_step"

/* They are made at a parameter's first step, so a frozen one has none. */
typedef struct moments {
  gt_tensor mean, square;
} moments;

struct gt_optimizer {
  gt_adamw_options options;
  parameter_list list;
  moments *moments;
  gt_tensor lr;      /* a local f64 scalar */
  gt_tensor steps;   /* local f64: how many each parameter has taken */
  adamw_item *items; /* room for a step's */
};

static bool in_range(const char *caller, const char *name, double value, double limit) {
  return (value >= 0 && value < limit) ||
         gt_fail("%s: %s must be in [0, %g), not %g", caller, name, limit, value);
}

static bool read_options(gt_adamw_options *chosen, const gt_adamw_options *options) {
  if (!options_read("gt_adamw", chosen, sizeof *chosen, options))
    return false;
  chosen->lr = option_or(chosen->lr, 1e-3);
  chosen->beta1 = option_or(chosen->beta1, 0.9);
  chosen->beta2 = option_or(chosen->beta2, 0.999);
  chosen->epsilon = option_or(chosen->epsilon, 1e-8);
  chosen->max_grad_norm = option_or(chosen->max_grad_norm, INFINITY);
  return in_range("gt_adamw", "lr", chosen->lr, INFINITY) &&
         in_range("gt_adamw", "beta1", chosen->beta1, 1) &&
         in_range("gt_adamw", "beta2", chosen->beta2, 1) &&
         in_range("gt_adamw", "epsilon", chosen->epsilon, INFINITY) &&
         in_range("gt_adamw", "weight_decay", chosen->weight_decay, INFINITY) &&
         (chosen->max_grad_norm == INFINITY ||
          in_range("gt_adamw", "max_grad_norm", chosen->max_grad_norm, INFINITY));
}

static bool adopt_scaler(gt_optimizer *optimizer, gt_scaler *scaler) {
  if (scaler->has_optimizer)
    return gt_fail("gt_adamw: another optimiser has this scaler. Give each its own");
  if (scaler->device != optimizer->list.device)
    return gt_fail("gt_adamw: the scaler is on %s and the parameters are on %s",
                   gt_device_name(scaler->device), gt_device_name(optimizer->list.device));
  scaler->has_optimizer = true;
  optimizer->options.scaler = scaler;
  return true;
}

gt_optimizer *gt_adamw(const gt_tensor *parameters, int count, const gt_adamw_options *options) {
  gt_adamw_options chosen;
  parameter_list list;
  if (!capture_allows("gt_adamw") || !read_options(&chosen, options) ||
      !parameter_list_create("gt_adamw", &list, parameters, count))
    return NULL;
  gt_optimizer *optimizer = checked_calloc(1, sizeof *optimizer);
  gt_layout here = GT_LOCAL(list.device);
  *optimizer = (gt_optimizer){.options = chosen,
                              .list = list,
                              .moments = checked_calloc((size_t)count, sizeof(moments)),
                              .lr = gt_retain(gt_full(GT_SCALAR, chosen.lr, GT_F64, here)),
                              .steps = gt_retain(gt_zeros(GT_SHAPE(count), GT_F64, here)),
                              .items = checked_calloc((size_t)count, sizeof(adamw_item))};
  optimizer->options.scaler = NULL;
  if (!gt_is_null(optimizer->lr) && !gt_is_null(optimizer->steps) &&
      (!chosen.scaler || adopt_scaler(optimizer, chosen.scaler)))
    return optimizer;
  gt_optimizer_destroy(optimizer);
  return NULL;
}

void gt_optimizer_destroy(gt_optimizer *optimizer) {
  if (!optimizer)
    return;
  if (optimizer->options.scaler)
    optimizer->options.scaler->has_optimizer = false;
  for (int i = 0; i < optimizer->list.count; i++) {
    handle_disown(optimizer->moments[i].mean);
    handle_disown(optimizer->moments[i].square);
  }
  handle_disown(optimizer->lr);
  handle_disown(optimizer->steps);
  parameter_list_destroy(&optimizer->list);
  free(optimizer->moments);
  free(optimizer->items);
  free(optimizer);
}

static bool optimizer_check(const char *caller, const gt_optimizer *optimizer) {
  return job_check(caller) && (optimizer || gt_fail("%s: the optimiser is NULL", caller));
}

bool gt_optimizer_set_lr(gt_optimizer *optimizer, double lr) {
  const char *caller = "gt_optimizer_set_lr";
  return optimizer_check(caller, optimizer) && capture_allows(caller) &&
         in_range(caller, "lr", lr, INFINITY) &&
         launch_fill("set_lr", &handle_peek(optimizer->lr)->value.local, lr);
}

/* Going through handle_use makes a graph keep the tensor, should the optimiser go first. */
static const array *array_of(gt_tensor handle) {
  const tensor *t = handle_use(STEP, handle);
  return t ? &t->value.local : NULL;
}

static bool make_moment(gt_tensor *moment, const global *parameter) {
  if (gt_is_null(*moment))
    *moment = gt_retain(
        gt_zeros(parameter->shape, dtype_compute(parameter->local.dtype), parameter->layout));
  return array_of(*moment) != NULL;
}

static bool make_moments(gt_optimizer *optimizer) {
  for (int i = 0; i < optimizer->list.count; i++) {
    const global *parameter = &optimizer->list.parameters[i]->value;
    if (optimizer->list.gradients[i] && !(make_moment(&optimizer->moments[i].mean, parameter) &&
                                          make_moment(&optimizer->moments[i].square, parameter)))
      return false;
  }
  return true;
}

/* What the gradients are multiplied by, or GT_NONE for 1. With a scaler it also sets `taken`, and
 * is negative where that is false. */
static gt_tensor gradient_scale(const gt_optimizer *optimizer, gt_tensor *taken) {
  gt_scaler *scaler = optimizer->options.scaler;
  double max_norm = optimizer->options.max_grad_norm;
  if (!scaler && isinf(max_norm))
    return GT_NONE;
  gt_tensor norm = gradient_norm(STEP, &optimizer->list);
  if (!scaler)
    return clipping_factor(norm, max_norm);
  gt_tensor clipped =
      isinf(max_norm) ? gt_scalar(1) : clipping_factor(gt_div(norm, scaler->scale), max_norm);
  *taken = gt_isfinite(norm);
  return gt_where(*taken, gt_div(clipped, scaler->scale), gt_scalar(-1));
}

/* One launch for each run of parameters that have gradients, which is usually all of them. */
static bool count_step(const parameter_list *list, const array *steps, const array *taken) {
  for (int first = 0, end = 0; first < list->count; first = end + 1) {
    for (end = first; end < list->count && list->gradients[end];)
      end++;
    array run = array_slice(steps, 0, first, end - first, 1);
    array repeated = taken ? array_expand(taken, &run.shape) : run;
    map_operand increment = {.array = taken ? &repeated : NULL, .real = 1};
    if (!launch_map("count_step", &(map_args){.function = MAP_ADD,
                                              .compute = GT_F64,
                                              .out = &run,
                                              .in = {{.array = &run}, increment}}))
      return false;
  }
  return true;
}

/* A stale cast stays stale, since a skipped step would leave it as it is. */
static bool begin_update(const gt_optimizer *optimizer, int i, const array *steps,
                         adamw_item *item) {
  tensor *parameter = optimizer->list.parameters[i];
  bool refreshes = tensor_cast_is_fresh(parameter);
  if (!tensor_begin_write(STEP, parameter))
    return false;
  *item = (adamw_item){.parameter = parameter->value.local,
                       .gradient = optimizer->list.gradients[i]->value.local.data,
                       .mean = array_of(optimizer->moments[i].mean)->data,
                       .square = array_of(optimizer->moments[i].square)->data,
                       .step = (const double *)steps->data + i,
                       .weight_decay = optimizer->options.weight_decay,
                       .lr_scale = 1};
  if (refreshes) {
    item->low = parameter->cast.local.data;
    item->low_dtype = parameter->cast.local.dtype;
    parameter->cast_writes = parameter->writes->value;
    capture_note_cast(parameter, true);
  }
  return true;
}

static void run_adamw(const void *argument) {
  const adamw_args *args = argument;
  kernel_adamw(args->items->parameter.device, args);
}

static bool update(gt_optimizer *optimizer) {
  const parameter_list *list = &optimizer->list;
  const gt_adamw_options *options = &optimizer->options;
  gt_tensor taken = GT_NONE;
  gt_tensor scale = gradient_scale(optimizer, &taken);
  if (scale.id == HANDLE_FAILED)
    return false;
  const array *steps = array_of(optimizer->steps);
  adamw_args args = {.items = optimizer->items,
                     .lr = array_of(optimizer->lr)->data,
                     .gradient_scale = handle_is_none(scale) ? NULL : array_of(scale)->data,
                     .beta1 = options->beta1,
                     .beta2 = options->beta2,
                     .epsilon = options->epsilon};
  for (int i = 0; i < list->count; i++)
    if (list->gradients[i] && !begin_update(optimizer, i, steps, &optimizer->items[args.count++]))
      return false;
  return count_step(list, steps, options->scaler ? array_of(taken) : NULL) &&
         (args.count == 0 || launch("adamw", list->device, true, run_adamw, &args)) &&
         (!options->scaler || scaler_update(options->scaler, taken));
}

bool gt_optimizer_step(gt_optimizer *optimizer) {
  if (!optimizer_check(STEP, optimizer))
    return false;
  gt_scope scope = gt_scope_begin();
  bool done =
      parameter_list_gather(STEP, &optimizer->list) && make_moments(optimizer) && update(optimizer);
  gt_scope_end(scope);
  for (int i = 0; done && i < optimizer->list.count; i++)
    leaf_drop_gradient(optimizer->list.parameters[i]);
  return done;
}
