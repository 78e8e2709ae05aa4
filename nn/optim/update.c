/* An optimiser's step. Whatever changes between steps is a tensor on the device, so the host never
 * waits, and a graph can replay a step, even one that overflows. */
#include "engine/autograd/gradient.h"
#include "engine/graph/step_log.h"
#include "engine/launch.h"
#include "engine/lineage.h"
#include "engine/parameter/cached_cast.h"
#include "engine/parameter/layouts.h"
#include "engine/write.h"
#include "gestalt/creation.h"
#include "gestalt/elementwise.h"
#include "gestalt/shaping.h"
#include "nn/optim/fp8_weights.h"
#include "nn/optim/muon.h"
#include "nn/optim/optimizer.h"
#include "nn/optim/scaler.h"
#include "runtime/error.h"
#include "runtime/prediction.h"
#include "sbp/transfer.h"

#include <math.h>

static const char STEP[] = "gt_optimizer_step";

/* Each all-gather needs room for a second copy of its parameter, so only a few run at a time. */
enum { MOST_GATHERS = 16, MOST_GATHERED_ELEMENTS = 1 << 24 };

/* handle_use makes a graph that is being captured hold on to the tensor, in case the optimiser is
 * destroyed before the graph. */
static const array *array_of(gt_tensor handle) {
  return &handle_use(STEP, handle)->value.local;
}

static void *data_of(gt_tensor handle) {
  return handle_is_none(handle) ? NULL : array_of(handle)->data;
}

/* The factor that unscales and clips the gradients, or GT_NONE for 1. With a scaler, *taken says
 * whether the gradients are finite. If they are not, the factor is negative, which makes the kernel
 * skip the step. */
static gt_tensor gradient_scale(const gt_optimizer *optimizer, gt_scaler *scaler,
                                gt_tensor *taken) {
  const double max_norm = optimizer->max_grad_norm;
  const bool keeps_norm = !gt_is_null(optimizer->norm);
  const bool is_unscaled = !scaler || optimizer->unscaled_in == scaler->period;
  if (scaler && !scaler_join(scaler, optimizer->last_stepped))
    return FAILED;
  gt_tensor norm = is_unscaled && isinf(max_norm) && !keeps_norm
                       ? GT_NONE
                       : gradient_norm(STEP, &optimizer->list);
  if (keeps_norm &&
      !gt_write(optimizer->norm, NULL, is_unscaled ? norm : gt_div(norm, scaler->applied)))
    return FAILED;
  if (!scaler)
    return isinf(max_norm) ? GT_NONE : clipping_factor(norm, max_norm);
  gt_tensor scale =
      is_unscaled ? gt_ones(GT_SCALAR, GT_F64, GT_LOCAL(scaler->device)) : scaler->applied;
  gt_tensor clipped =
      isinf(max_norm) ? gt_scalar(1) : clipping_factor(gt_div(norm, scale), max_norm);
  *taken = is_unscaled ? optimizer->finite : gt_isfinite(norm);
  return scaler_note(scaler, *taken) ? gt_where(*taken, gt_div(clipped, scale), gt_scalar(-1))
                                     : FAILED;
}

/* Overflow is looked for now, since the program may drop the gradients and leave the step out. */
static bool unscale(const char *caller, gt_optimizer *optimizer, gt_scaler *scaler) {
  if (!scaler)
    return gt_fail("%s: the optimiser has no scaler", caller);
  if (optimizer->unscaled_in == scaler->period)
    return gt_fail("%s: the gradients are unscaled already. Step first, or call gt_scaler_update",
                   caller);
  parameter_list *list = &optimizer->list;
  gt_scope scope = gt_scope_begin();
  bool done = optimizer_fits_scaler(caller, optimizer, scaler) &&
              parameter_list_gather(caller, list) && scaler_join(scaler, optimizer->last_stepped) &&
              gradients_multiply(caller, list, gt_div(gt_scalar(1), scaler->applied)) &&
              gt_write(optimizer->finite, NULL, gt_isfinite(gradient_norm(caller, list))) &&
              scaler_note(scaler, optimizer->finite);
  gt_scope_end(scope);
  optimizer->unscaled_in = done ? scaler->period : 0;
  return done;
}

bool gt_optimizer_unscale(gt_optimizer *optimizer) {
  return optimizer_check("gt_optimizer_unscale", optimizer) &&
         unscale("gt_optimizer_unscale", optimizer, optimizer->scaler);
}

bool gt_scaler_unscale(gt_scaler *scaler, gt_optimizer *optimizer) {
  return optimizer_check("gt_scaler_unscale", optimizer) &&
         unscale("gt_scaler_unscale", optimizer, scaler);
}

gt_tensor gt_scaler_step_by_hand(gt_scaler *scaler, gt_optimizer *optimizer) {
  const char *caller = "gt_scaler_step_by_hand";
  if (!optimizer_check(caller, optimizer))
    return FAILED;
  if (!scaler)
    return gt_ones(GT_SCALAR, GT_BOOL, GT_LOCAL(optimizer->list.device));
  gt_scope scope = gt_scope_begin();
  const bool done =
      (optimizer->unscaled_in == scaler->period || unscale(caller, optimizer, scaler)) &&
      scaler_join(scaler, optimizer->last_stepped) && scaler_note(scaler, optimizer->finite) &&
      scaler_end_step(scaler);
  if (done) {
    optimizer->unscaled_in = 0;
    optimizer->last_stepped = scaler->iteration;
  }
  return gt_scope_return(scope, done ? gt_contiguous(optimizer->finite) : FAILED);
}

/* Adds 1, or `taken` if it is given, to the step count of each parameter that has a gradient.
 * Consecutive ones share a launch, so there is usually just one. */
static bool count_step(const gt_optimizer *optimizer, const array *taken) {
  const parameter_list *list = &optimizer->list;
  for (int first = 0, end = 1; first < list->count; first = end++) {
    if (!list->gradients[first])
      continue;
    while (end < list->count && list->gradients[end] && optimizer->states[end].row > 0)
      end++;
    array run = settings_column(STEP, &optimizer->states[first], end - first, SETTING(step));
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

static bool is_updated_in_shards(const tensor *parameter) {
  return !layout_equal(tensor_state_layout(parameter), &parameter->value.layout);
}

/* Makes it this rank's dense part in the state's layout: usually a view, and otherwise a copy. */
static bool take_shard(global *shard, const tensor *parameter) {
  return global_rebox(shard, tensor_state_layout(parameter),
                      &(boxing_cause){STEP, "a shard to update", true}) &&
         global_make_dense(shard);
}

/* The program may hold a moment through gt_optimizer_state, so updating it must count as a write:
 * copies keep their values, and views become stale. */
static bool open_moments(const update_state *state) {
  for (int m = 0; m < MOST_MOMENTS && !handle_is_none(state->moments[m]); m++) {
    tensor *moment = handle_use(STEP, state->moments[m]);
    if (!moment || !tensor_begin_write(STEP, moment))
      return false;
  }
  return true;
}

/* The kernel also refreshes autocast's cached copy of the parameter, but only if that copy is up to
 * date now. A skipped step writes nothing, so a stale copy would then be marked fresh while still
 * stale. */
static bool begin_update(const gt_optimizer *optimizer, int i, bool is_scaled, update_item *item) {
  tensor *parameter = optimizer->list.parameters[i];
  update_state *state = &optimizer->states[i];
  lineage_add(&parameter->value, optimizer->list.gradients[i]->value.lineage);
  bool refreshes = tensor_cast_is_fresh(parameter) && !tensor_cast_is_fp8(parameter) &&
                   !is_updated_in_shards(parameter);
  if (!optimizer_make_moments(optimizer, i, 0) || !open_moments(state) ||
      !tensor_begin_write(STEP, parameter))
    return false;
  state->shard = global_share(&parameter->value);
  if (!optimizer->is_muon)
    state->gradient = global_share(&optimizer->list.gradients[i]->value);
  const double *multiplier =
      is_scaled || optimizer->is_muon ? NULL : gradient_split_factor(&state->gradient);
  if (!take_shard(&state->shard, parameter) || !take_shard(&state->gradient, parameter))
    return false;
  *item = (update_item){.parameter = state->shard.local,
                        .gradient = state->gradient.local.data,
                        .gradient_factor = multiplier,
                        .mean = optimizer->is_muon ? NULL : data_of(state->moments[0]),
                        .square = data_of(state->moments[1]),
                        .max_square = data_of(state->moments[2]),
                        .settings = settings_column(STEP, state, 1, 0).data};
  if (refreshes) {
    item->low = parameter->parameter.cast.local.data;
    item->low_dtype = parameter->parameter.cast.local.dtype;
    parameter->parameter.cast_writes = tensor_writes(parameter);
    step_note_cast(parameter, true);
  }
  return true;
}

static void run_update(const void *argument) {
  const update_args *args = argument;
  kernel_update(args->items->parameter.device, args);
}

static bool update(gt_optimizer *optimizer, gt_scaler *scaler, const fp8_weights *fp8) {
  const parameter_list *list = &optimizer->list;
  gt_tensor taken = GT_NONE;
  gt_tensor scale = gradient_scale(optimizer, scaler, &taken);
  if (optimizer->is_muon && scale.id != HANDLE_FAILED)
    scale = muon_find_directions(STEP, optimizer, scale);
  if (scale.id == HANDLE_FAILED || !(handle_is_none(scale) || handle_use(STEP, scale)) ||
      !(handle_is_none(taken) || handle_use(STEP, taken)))
    return false;
  update_args args = {.items = optimizer->items,
                      .lr = data_of(optimizer->lr),
                      .gradient_scale = data_of(scale),
                      .kind = optimizer->kind};
  for (int i = 0; i < list->count; i++) {
    if (!list->gradients[i])
      continue;
    update_item *item = &optimizer->items[args.count++];
    if (!begin_update(optimizer, i, !handle_is_none(scale), item))
      return false;
    item->maximum = fp8_weights_maximum(fp8, i);
  }
  return count_step(optimizer, scaler ? array_of(taken) : NULL) &&
         (args.count == 0 || launch(optimizer->name, list->device, true, run_update, &args)) &&
         (!scaler || scaler_end_step(scaler));
}

/* Under ZeRO, gathers the updated shards of a few parameters, from *next on. They are copied into
 * place, since a graph or another library may hold a parameter's address. Every rank picks the same
 * few. */
static bool gather_some(const gt_optimizer *optimizer, int *next) {
  transfer gathers[MOST_GATHERS];
  const tensor *targets[MOST_GATHERS];
  int count = 0;
  int64_t elements = 0;
  while (*next < optimizer->list.count && count < MOST_GATHERS &&
         elements < MOST_GATHERED_ELEMENTS) {
    const global *shard = &optimizer->states[*next].shard;
    const tensor *parameter = optimizer->list.parameters[(*next)++];
    if (!shard->memory || !is_updated_in_shards(parameter))
      continue;
    transfer_begin(&gathers[count], shard, &parameter->value.layout, NULL,
                   &(boxing_cause){STEP, "an updated parameter", true, .joins_axes = true});
    targets[count++] = parameter;
    elements += shape_count(&shard->shape);
  }
  transfers_post(gathers, count);
  bool done = true;
  for (int i = 0; i < count; i++) {
    global whole;
    done &= transfer_finish(&gathers[i], &whole) &&
            launch_copy(optimizer->name, &targets[i]->value.local, &whole.local);
    global_release(&whole);
  }
  return done;
}

static bool step(gt_optimizer *optimizer, gt_scaler *scaler) {
  parameter_list *list = &optimizer->list;
  gt_scope scope = gt_scope_begin();
  fp8_weights fp8 = {0}; /* a scaler may skip the kernel, so the next use then refreshes them */
  bool done = parameter_list_gather(STEP, list) && (scaler || fp8_weights_find(&fp8, list)) &&
              update(optimizer, scaler, &fp8);
  gt_scope_end(scope);
  if (done)
    optimizer->unscaled_in = 0;
  if (done && scaler)
    optimizer->last_stepped = scaler->iteration;
  for (int i = 0; i < list->count; i++) {
    global_release(&optimizer->states[i].gradient);
    if (done)
      leaf_drop_gradient(list->parameters[i]);
  }
  for (int next = 0; done && next < list->count;)
    done = gather_some(optimizer, &next);
  for (int i = 0; i < list->count; i++)
    global_release(&optimizer->states[i].shard);
  done = done && fp8_weights_refresh(&fp8);
  fp8_weights_release(&fp8);
  prediction_note_update();
  return done;
}

bool gt_optimizer_step(gt_optimizer *optimizer) {
  return optimizer_check(STEP, optimizer) && step(optimizer, optimizer->scaler);
}

bool gt_scaler_step(gt_scaler *scaler, gt_optimizer *optimizer) {
  if (!scaler)
    return gt_optimizer_step(optimizer);
  return optimizer_check("gt_scaler_step", optimizer) &&
         optimizer_fits_scaler("gt_scaler_step", optimizer, scaler) && step(optimizer, scaler);
}
