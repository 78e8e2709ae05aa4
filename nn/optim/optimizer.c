/* An optimiser's settings and state. Its step is in update.c. */
#include "nn/optim/optimizer.h"

#include "engine/graph/step_log.h"
#include "engine/job.h"
#include "engine/launch.h"
#include "engine/parameter/layouts.h"
#include "gestalt/creation.h"
#include "nn/optim/scaler.h"
#include "runtime/error.h"
#include "runtime/options.h"

#include <stdlib.h>

bool option_in_range(const char *caller, const char *name, double value, double limit) {
  return (value >= 0 && value < limit) ||
         gt_fail("%s: %s must be in [0, %g), not %g", caller, name, limit, value);
}

bool optimizer_fits_scaler(const char *caller, const gt_optimizer *optimizer,
                           const gt_scaler *scaler) {
  if (optimizer->scaler && optimizer->scaler != scaler)
    return gt_fail("%s: the optimiser has another scaler", caller);
  return scaler->device == optimizer->list.device ||
         gt_fail("%s: the scaler is on %s and the parameters are on %s", caller,
                 gt_device_name(scaler->device), gt_device_name(optimizer->list.device));
}

static bool adopt_scaler(const char *caller, gt_optimizer *optimizer, gt_scaler *scaler) {
  if (!optimizer_fits_scaler(caller, optimizer, scaler))
    return false;
  scaler->owners++;
  scaler->usual_steps = max64(scaler->usual_steps, scaler->owners);
  optimizer->scaler = scaler;
  return true;
}

static int by_serial(const void *a, const void *b) {
  uint64_t first = ((const parameter_place *)a)->serial;
  uint64_t second = ((const parameter_place *)b)->serial;
  return (first > second) - (first < second);
}

static parameter_place *sorted_places(const parameter_list *list) {
  parameter_place *places = checked_calloc((size_t)list->count, sizeof *places);
  for (int i = 0; i < list->count; i++)
    places[i] = (parameter_place){handle_peek(list->handles[i])->serial, i};
  qsort(places, (size_t)list->count, sizeof *places, by_serial);
  return places;
}

int optimizer_find(const gt_optimizer *optimizer, const tensor *parameter) {
  const parameter_place *found = bsearch(&(parameter_place){parameter->serial}, optimizer->places,
                                         (size_t)optimizer->list.count, sizeof *found, by_serial);
  return found ? found->index : -1;
}

gt_optimizer *optimizer_create(const char *caller, const gt_optimizer *settings, double lr,
                               const gt_tensor *parameters, int count) {
  double max_norm = option_or(settings->max_grad_norm, INFINITY);
  parameter_list list;
  if (!step_allows(caller) || !option_in_range(caller, "lr", lr, INFINITY) ||
      !option_in_range(caller, "weight_decay", settings->weight_decay, INFINITY) ||
      (max_norm != INFINITY && !option_in_range(caller, "max_grad_norm", max_norm, INFINITY)) ||
      !parameter_list_create(caller, &list, parameters, count))
    return NULL;
  gt_optimizer *optimizer = checked_calloc(1, sizeof *optimizer);
  gt_layout here = GT_LOCAL(list.device);
  *optimizer = *settings;
  optimizer->max_grad_norm = max_norm;
  optimizer->scaler = NULL;
  optimizer->list = list;
  optimizer->states = checked_calloc((size_t)count, sizeof(update_state));
  optimizer->places = sorted_places(&list);
  optimizer->lr = gt_retain(gt_full(GT_SCALAR, option_or(lr, 1e-3), GT_F64, here));
  optimizer->steps = gt_retain(gt_zeros(GT_SHAPE(count), GT_F64, here));
  optimizer->finite = gt_retain(gt_ones(GT_SCALAR, GT_BOOL, here));
  optimizer->items = checked_calloc((size_t)count, sizeof(update_item));
  for (int i = 0; i < count; i++)
    optimizer->states[i] = (update_state){.lr_factor = 1, .weight_decay = settings->weight_decay};
  if (!gt_is_null(optimizer->lr) && !gt_is_null(optimizer->steps) &&
      !gt_is_null(optimizer->finite) &&
      (!settings->scaler || adopt_scaler(caller, optimizer, settings->scaler)))
    return optimizer;
  gt_optimizer_destroy(optimizer);
  return NULL;
}

void gt_optimizer_destroy(gt_optimizer *optimizer) {
  if (!optimizer)
    return;
  if (optimizer->scaler)
    optimizer->scaler->owners--;
  for (int i = 0; i < optimizer->list.count; i++)
    for (int m = 0; m < MOST_MOMENTS; m++)
      handle_disown(optimizer->states[i].moments[m]);
  handle_disown(optimizer->lr);
  handle_disown(optimizer->steps);
  handle_disown(optimizer->finite);
  parameter_list_destroy(&optimizer->list);
  free(optimizer->states);
  free(optimizer->places);
  free(optimizer->items);
  free(optimizer);
}

bool optimizer_check(const char *caller, const gt_optimizer *optimizer) {
  return job_check(caller) && (optimizer || gt_fail("%s: the optimiser is NULL", caller));
}

bool optimizer_make_moments(const gt_optimizer *optimizer, int index) {
  const tensor *parameter = handle_peek(optimizer->list.handles[index]);
  gt_dtype dtype = dtype_compute(parameter->value.local.dtype);
  for (int m = 0; m < MOST_MOMENTS && optimizer->moment_names[m]; m++) {
    gt_tensor *moment = &optimizer->states[index].moments[m];
    if (gt_is_null(*moment))
      *moment = gt_retain(gt_zeros(parameter->value.shape, dtype, *tensor_state_layout(parameter)));
    if (gt_is_null(*moment))
      return false;
  }
  return true;
}

bool gt_optimizer_set_lr(gt_optimizer *optimizer, double lr) {
  const char *caller = "gt_optimizer_set_lr";
  return optimizer_check(caller, optimizer) && step_allows(caller) &&
         option_in_range(caller, "lr", lr, INFINITY) &&
         launch_fill("set_lr", &handle_peek(optimizer->lr)->value.local, lr);
}

bool gt_optimizer_set_scaler(gt_optimizer *optimizer, gt_scaler *scaler) {
  const char *caller = "gt_optimizer_set_scaler";
  if (!optimizer_check(caller, optimizer) || !step_allows(caller))
    return false;
  if (!scaler || optimizer->scaler)
    return gt_fail("%s: %s", caller,
                   scaler ? "the optimiser has one already" : "the scaler is NULL");
  return adopt_scaler(caller, optimizer, scaler);
}

static bool group_check(const char *caller, const gt_optimizer *optimizer,
                        const gt_tensor *parameters, int count) {
  if (optimizer->has_stepped)
    return gt_fail("%s: make groups before the first step, since a graph keeps their settings",
                   caller);
  if (count < 0 || (count > 0 && !parameters))
    return gt_fail("%s: there is no list of %d parameters", caller, count);
  for (int i = 0; i < count; i++) {
    const tensor *t = handle_resolve(caller, parameters[i]);
    if (!t)
      return false;
    if (optimizer_find(optimizer, t) < 0)
      return gt_fail("%s: parameter %d, %s, is not one of this optimiser's", caller, i,
                     global_text(&t->value).text);
  }
  return true;
}

bool gt_optimizer_group(gt_optimizer *optimizer, const gt_tensor *parameters, int count,
                        const gt_group_options *options) {
  const char *caller = "gt_optimizer_group";
  gt_group_options chosen;
  if (!optimizer_check(caller, optimizer) ||
      !options_read(caller, &chosen, sizeof chosen, options) ||
      !option_in_range(caller, "lr_factor", chosen.lr_factor, INFINITY) ||
      !option_in_range(caller, "weight_decay", chosen.weight_decay, INFINITY) ||
      !group_check(caller, optimizer, parameters, count))
    return false;
  for (int i = 0; i < count; i++) {
    update_state *state = &optimizer->states[optimizer_find(optimizer, handle_peek(parameters[i]))];
    state->lr_factor = option_or(chosen.lr_factor, 1);
    state->weight_decay = option_or(chosen.weight_decay, optimizer->weight_decay);
  }
  return true;
}
