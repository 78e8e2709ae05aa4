#include "nn/optim/scaler.h"

#include "engine/convert.h"
#include "engine/graph/graph.h"
#include "engine/graph/step_log.h"
#include "engine/job.h"
#include "gestalt/creation.h"
#include "gestalt/elementwise.h"
#include "ops/elementwise/map.h"
#include "runtime/error.h"
#include "runtime/options.h"

#include <stdlib.h>

static uint64_t last_number;

static bool options_check(const char *caller, const gt_scaler_options *chosen) {
  const char *problem = NULL;
  if (!(chosen->initial_scale > 0 && isfinite(chosen->initial_scale)))
    problem = "initial_scale must be finite and more than 0";
  else if (!(chosen->growth_factor >= 1 && isfinite(chosen->growth_factor)))
    problem = "growth_factor must be finite and at least 1";
  else if (!(chosen->backoff_factor > 0 && chosen->backoff_factor <= 1))
    problem = "backoff_factor must be more than 0 and at most 1";
  else if (chosen->growth_interval < 1)
    problem = "growth_interval must be at least 1";
  else if (chosen->optimizer_count < 0)
    problem = "optimizer_count must not be negative";
  return !problem || gt_fail("%s: %s", caller, problem);
}

static bool read_options(gt_scaler_options *chosen, const gt_scaler_options *options) {
  if (!options_read("gt_scaler_create", chosen, sizeof *chosen, options))
    return false;
  chosen->initial_scale = option_or(chosen->initial_scale, 65536);
  chosen->growth_factor = option_or(chosen->growth_factor, 2);
  chosen->backoff_factor = option_or(chosen->backoff_factor, 0.5);
  chosen->growth_interval = chosen->growth_interval ? chosen->growth_interval : 2000;
  return options_check("gt_scaler_create", chosen);
}

gt_scaler *gt_scaler_create(gt_device device, const gt_scaler_options *options) {
  gt_scaler_options chosen;
  if (!job_check("gt_scaler_create") || !step_allows("gt_scaler_create") ||
      !read_options(&chosen, options) || !gt_placement_local(device))
    return NULL;
  gt_scaler *scaler = checked_calloc(1, sizeof *scaler);
  *scaler = (gt_scaler){.options = chosen,
                        .device = device,
                        .period = ++last_number,
                        .usual_steps = max64(chosen.optimizer_count, 1)};
  const uint64_t errors = error_count();
  const gt_layout here = GT_LOCAL(device);
  scaler->scale = gt_retain(gt_full(GT_SCALAR, chosen.initial_scale, GT_F64, here));
  scaler->clean_steps = gt_retain(gt_zeros(GT_SCALAR, GT_F64, here));
  scaler->applied = gt_retain(gt_contiguous(scaler->scale));
  scaler->scale_before = gt_retain(gt_contiguous(scaler->scale));
  scaler->clean_steps_before = gt_retain(gt_contiguous(scaler->clean_steps));
  scaler->finite = gt_retain(gt_ones(GT_SCALAR, GT_BOOL, here));
  if (error_count() == errors)
    return scaler;
  gt_scaler_destroy(scaler);
  return NULL;
}

void gt_scaler_destroy(gt_scaler *scaler) {
  if (!scaler || (scaler->owners > 0 &&
                  !gt_fail("gt_scaler_destroy: an optimiser still uses it. Destroy that first")))
    return;
  const gt_tensor own[] = {scaler->scale,        scaler->clean_steps,        scaler->applied,
                           scaler->scale_before, scaler->clean_steps_before, scaler->finite};
  for (size_t i = 0; i < sizeof own / sizeof *own; i++)
    handle_disown(own[i]);
  free(scaler);
}

/* An optimiser that has yet to step may hold gradients with the old scale, so until then any new
 * ones must get the same. */
static bool awaits_a_step(const gt_scaler *scaler) {
  return scaler->iteration && (scaler->ends_by_update || scaler->steps < scaler->usual_steps);
}

gt_tensor gt_scaler_scale(gt_scaler *scaler, gt_tensor loss) {
  tensor *t = handle_use("gt_scaler_scale", loss);
  if (!t || !scaler)
    return handle_create(t ? tensor_retain(t) : NULL);
  gt_placement placement = t->value.layout.placement;
  if (placement->device != scaler->device || !dtype_is_float(t->value.local.dtype)) {
    gt_fail("gt_scaler_scale: the loss must be a float on %s, as the scaler is, not %s on %s",
            gt_device_name(scaler->device), global_text(&t->value).text,
            gt_device_name(placement->device));
    return FAILED;
  }
  if (!awaits_a_step(scaler) && !gt_write(scaler->applied, NULL, scaler->scale))
    return FAILED;
  scaler->has_scaled = true;
  gt_scope scope = gt_scope_begin();
  gt_dtype dtype = dtype_compute(t->value.local.dtype);
  gt_tensor scale = convert_replicas(gt_cast(scaler->applied, dtype), placement);
  return gt_scope_return(scope, mul_by_finite(gt_cast(loss, dtype), scale));
}

double gt_scaler_value(gt_scaler *scaler) {
  if (!scaler)
    gt_fail("gt_scaler_value: the scaler is NULL");
  return scaler && step_allows("gt_scaler_value") ? gt_item(scaler->scale) : NAN;
}

int64_t gt_scaler_clean_steps(gt_scaler *scaler) {
  if (!scaler)
    gt_fail("gt_scaler_clean_steps: the scaler is NULL");
  const double count =
      scaler && step_allows("gt_scaler_clean_steps") ? gt_item(scaler->clean_steps) : NAN;
  return isfinite(count) ? (int64_t)count : 0;
}

static bool write_number(gt_tensor scalar, double value, gt_device device) {
  gt_tensor number = gt_full(GT_SCALAR, value, GT_F64, GT_LOCAL(device));
  const bool done = gt_write(scalar, NULL, number);
  gt_release(number);
  return done;
}

bool gt_scaler_restore(gt_scaler *scaler, int64_t clean_steps, const gt_scaler_options *options) {
  const char *caller = "gt_scaler_restore";
  gt_scaler_options chosen;
  if (!job_check(caller) || !step_allows(caller) ||
      !options_read(caller, &chosen, sizeof chosen, options))
    return false;
  if (!scaler || clean_steps < 0)
    return gt_fail("%s: %s", caller, scaler ? "clean_steps is negative" : "the scaler is NULL");
  const gt_scaler_options old = scaler->options;
  chosen.initial_scale = option_or(chosen.initial_scale, old.initial_scale);
  chosen.growth_factor = option_or(chosen.growth_factor, old.growth_factor);
  chosen.backoff_factor = option_or(chosen.backoff_factor, old.backoff_factor);
  chosen.growth_interval = chosen.growth_interval ? chosen.growth_interval : old.growth_interval;
  if (!options_check(caller, &chosen))
    return false;
  if (chosen.growth_factor != old.growth_factor || chosen.backoff_factor != old.backoff_factor ||
      chosen.growth_interval != old.growth_interval)
    graphs_restart_if_used(handle_peek(scaler->scale));
  scaler->options = chosen;
  scaler->iteration = 0;
  scaler->has_news = false;
  return write_number(scaler->scale, chosen.initial_scale, scaler->device) &&
         write_number(scaler->clean_steps, (double)clean_steps, scaler->device);
}

bool scaler_join(gt_scaler *scaler, uint64_t last_stepped) {
  if (scaler->iteration && scaler->iteration != last_stepped)
    return true;
  if (scaler->iteration) {
    scaler->ends_by_update = false;
    scaler->usual_steps = scaler->steps;
  }
  scaler->iteration = ++last_number;
  scaler->steps = 0;
  /* A program that never calls gt_scaler_scale multiplies by gt_scaler_value itself. */
  return (scaler->has_scaled || gt_write(scaler->applied, NULL, scaler->scale)) &&
         gt_write(scaler->scale_before, NULL, scaler->scale) &&
         gt_write(scaler->clean_steps_before, NULL, scaler->clean_steps) &&
         gt_write(scaler->finite, NULL, gt_ones(GT_SCALAR, GT_BOOL, GT_LOCAL(scaler->device)));
}

bool scaler_note(gt_scaler *scaler, gt_tensor finite) {
  scaler->has_news = true;
  return gt_write(scaler->finite, NULL, gt_logical_and(scaler->finite, finite));
}

static bool set_scale(gt_scaler *scaler) {
  const gt_scaler_options *options = &scaler->options;
  gt_tensor scale = scaler->scale_before;
  gt_tensor clean =
      gt_where(scaler->finite, gt_add(scaler->clean_steps_before, gt_scalar(1)), gt_scalar(0));
  gt_tensor grows = gt_ge(clean, gt_integer(options->growth_interval));
  gt_tensor grown = gt_where(grows, gt_mul(scale, gt_scalar(options->growth_factor)), scale);
  gt_tensor shrunk = gt_mul(scale, gt_scalar(options->backoff_factor));
  scaler->has_news = false;
  return gt_write(scaler->scale, NULL, gt_where(scaler->finite, grown, shrunk)) &&
         gt_write(scaler->clean_steps, NULL, gt_where(grows, gt_scalar(0), clean));
}

bool scaler_end_step(gt_scaler *scaler) {
  scaler->steps++;
  return set_scale(scaler);
}

bool gt_scaler_update(gt_scaler *scaler) {
  if (!scaler)
    return gt_fail("gt_scaler_update: the scaler is NULL");
  if (!job_check("gt_scaler_update"))
    return false;
  gt_scope scope = gt_scope_begin();
  bool done = !scaler->has_news || set_scale(scaler);
  gt_scope_end(scope);
  scaler->iteration = 0;
  scaler->period = ++last_number;
  scaler->ends_by_update = true;
  return done;
}
