/* An optimiser's parameters and their state. Its settings are in settings.c, and its step is in
 * update.c. */
#include "nn/optim/optimizer.h"

#include "engine/graph/graph.h"
#include "engine/graph/step_log.h"
#include "engine/job.h"
#include "engine/launch.h"
#include "engine/parameter/layouts.h"
#include "gestalt/creation.h"
#include "nn/optim/muon.h"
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

/* It merges from the end, so newer parameters move none of the older. */
static void add_places(gt_optimizer *optimizer, const parameter_list *more) {
  int old = optimizer->list.count;
  parameter_place *added = checked_calloc((size_t)more->count, sizeof *added);
  for (int i = 0; i < more->count; i++)
    added[i] = (parameter_place){handle_peek(more->handles[i])->serial, old + i};
  qsort(added, (size_t)more->count, sizeof *added, by_serial);
  parameter_place *places = optimizer->places =
      checked_realloc(optimizer->places, (size_t)old + (size_t)more->count, sizeof *places);
  for (int left = more->count, to = old + left - 1; left > 0; to--)
    places[to] =
        old > 0 && places[old - 1].serial > added[left - 1].serial ? places[--old] : added[--left];
  free(added);
}

/* Takes over the list, even if it fails. */
static bool add_parameters(const char *caller, gt_optimizer *optimizer, parameter_list *more) {
  gt_tensor table = !optimizer->is_muon || muon_check(caller, more)
                        ? settings_table(caller, &optimizer->defaults, more->count, more->device)
                        : FAILED;
  if (gt_is_null(table)) {
    parameter_list_destroy(more);
    return false;
  }
  const size_t total = (size_t)optimizer->list.count + (size_t)more->count;
  optimizer->states = checked_realloc(optimizer->states, total, sizeof(update_state));
  optimizer->items = checked_realloc(optimizer->items, total, sizeof(update_item));
  for (int i = 0; i < more->count; i++)
    optimizer->states[optimizer->list.count + i] =
        (update_state){.table = table, .row = i, .settings = optimizer->defaults};
  add_places(optimizer, more);
  parameter_list_join(&optimizer->list, more);
  return true;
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
      !option_in_range(caller, "weight_decay", settings->defaults.weight_decay, INFINITY) ||
      (max_norm != INFINITY && !option_in_range(caller, "max_grad_norm", max_norm, INFINITY)) ||
      !parameter_list_create(caller, &list, parameters, count))
    return NULL;
  gt_optimizer *optimizer = checked_calloc(1, sizeof *optimizer);
  gt_layout here = GT_LOCAL(list.device);
  *optimizer = *settings;
  optimizer->max_grad_norm = max_norm;
  optimizer->scaler = NULL;
  optimizer->defaults.lr_factor = 1;
  optimizer->lr = gt_retain(gt_full(GT_SCALAR, option_or(lr, 1e-3), GT_F64, here));
  optimizer->finite = gt_retain(gt_ones(GT_SCALAR, GT_BOOL, here));
  if (add_parameters(caller, optimizer, &list) && !gt_is_null(optimizer->lr) &&
      !gt_is_null(optimizer->finite) &&
      (!settings->scaler || adopt_scaler(caller, optimizer, settings->scaler)))
    return optimizer;
  gt_optimizer_destroy(optimizer);
  return NULL;
}

static bool can_add(const char *caller, const gt_optimizer *optimizer, const parameter_list *more) {
  for (int i = 0; i < more->count; i++) {
    const tensor *t = handle_peek(more->handles[i]);
    if (optimizer_find(optimizer, t) >= 0)
      return gt_fail("%s: parameter %d, %s, is this optimiser's already", caller, i,
                     global_text(&t->value).text);
  }
  return (more->device == optimizer->list.device && more->local == optimizer->list.local) ||
         gt_fail("%s: the optimiser's parameters are %s on %s, and new ones must be so too", caller,
                 optimizer->list.local ? "local" : "global",
                 gt_device_name(optimizer->list.device));
}

bool gt_optimizer_add(gt_optimizer *optimizer, const gt_tensor *parameters, int count) {
  const char *caller = "gt_optimizer_add";
  parameter_list more;
  if (!optimizer_check(caller, optimizer) || !step_allows(caller) ||
      !parameter_list_create(caller, &more, parameters, count))
    return false;
  if (!can_add(caller, optimizer, &more)) {
    parameter_list_destroy(&more);
    return false;
  }
  graphs_restart_if_used(handle_peek(optimizer->lr));
  return add_parameters(caller, optimizer, &more);
}

void gt_optimizer_destroy(gt_optimizer *optimizer) {
  if (!optimizer)
    return;
  if (optimizer->scaler)
    optimizer->scaler->owners--;
  for (int i = 0; i < optimizer->list.count; i++) {
    for (int m = 0; m < MOST_MOMENTS; m++)
      handle_disown(optimizer->states[i].moments[m]);
    if (optimizer->states[i].row == 0)
      handle_disown(optimizer->states[i].table);
  }
  handle_disown(optimizer->lr);
  handle_disown(optimizer->norm);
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

int optimizer_moments_needed(const gt_optimizer *optimizer, const update_settings *settings) {
  if (optimizer->kind == UPDATE_ADAMW)
    return 2 + (settings->amsgrad != 0);
  return optimizer->is_muon || settings->momentum != 0;
}

bool optimizer_make_moments(const gt_optimizer *optimizer, int index, int fewest) {
  const int needed = optimizer_moments_needed(optimizer, &optimizer->states[index].settings);
  const tensor *parameter = handle_peek(optimizer->list.handles[index]);
  gt_dtype dtype = dtype_compute(parameter->value.local.dtype);
  for (int m = 0; m < needed || m < fewest; m++) {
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

gt_tensor gt_optimizer_gradient_norm(gt_optimizer *optimizer) {
  const char *caller = "gt_optimizer_gradient_norm";
  if (!optimizer_check(caller, optimizer) || !step_allows(caller))
    return FAILED;
  if (gt_is_null(optimizer->norm)) {
    graphs_restart_if_used(handle_peek(optimizer->lr));
    optimizer->norm = gt_retain(gt_zeros(GT_SCALAR, GT_F64, GT_LOCAL(optimizer->list.device)));
  }
  return optimizer->norm;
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
