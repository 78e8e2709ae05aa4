#include "nn/optim/scaler.h"

#include "engine/convert.h"
#include "engine/graph/step_log.h"
#include "engine/job.h"
#include "gestalt/creation.h"
#include "gestalt/elementwise.h"
#include "ops/elementwise/map.h"
#include "runtime/error.h"
#include "runtime/options.h"

#include <stdlib.h>

static bool read_options(gt_scaler_options *chosen, const gt_scaler_options *options) {
  if (!options_read("gt_scaler_create", chosen, sizeof *chosen, options))
    return false;
  chosen->initial_scale = option_or(chosen->initial_scale, 65536);
  chosen->growth_factor = option_or(chosen->growth_factor, 2);
  chosen->backoff_factor = option_or(chosen->backoff_factor, 0.5);
  chosen->growth_interval = chosen->growth_interval ? chosen->growth_interval : 2000;
  const char *problem = NULL;
  if (!(chosen->initial_scale > 0 && isfinite(chosen->initial_scale)))
    problem = "initial_scale must be finite and more than 0";
  else if (!(chosen->growth_factor >= 1 && isfinite(chosen->growth_factor)))
    problem = "growth_factor must be finite and at least 1";
  else if (!(chosen->backoff_factor > 0 && chosen->backoff_factor <= 1))
    problem = "backoff_factor must be more than 0 and at most 1";
  else if (chosen->growth_interval < 1)
    problem = "growth_interval must be at least 1";
  return !problem || gt_fail("gt_scaler_create: %s", problem);
}

gt_scaler *gt_scaler_create(gt_device device, const gt_scaler_options *options) {
  gt_scaler_options chosen;
  if (!job_check("gt_scaler_create") || !step_allows("gt_scaler_create") ||
      !read_options(&chosen, options) || !gt_placement_local(device))
    return NULL;
  gt_scaler *scaler = checked_calloc(1, sizeof *scaler);
  scaler->options = chosen;
  scaler->device = device;
  scaler->scale = gt_retain(gt_full(GT_SCALAR, chosen.initial_scale, GT_F64, GT_LOCAL(device)));
  scaler->clean_steps = gt_retain(gt_zeros(GT_SCALAR, GT_F64, GT_LOCAL(device)));
  if (!gt_is_null(scaler->scale) && !gt_is_null(scaler->clean_steps))
    return scaler;
  gt_scaler_destroy(scaler);
  return NULL;
}

void gt_scaler_destroy(gt_scaler *scaler) {
  if (!scaler || (scaler->has_optimizer &&
                  !gt_fail("gt_scaler_destroy: an optimiser still uses it. Destroy that first")))
    return;
  handle_disown(scaler->scale);
  handle_disown(scaler->clean_steps);
  free(scaler);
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
  gt_scope scope = gt_scope_begin();
  gt_dtype dtype = dtype_compute(t->value.local.dtype);
  gt_tensor scale = convert_replicas(gt_cast(scaler->scale, dtype), placement);
  return gt_scope_return(scope, mul_by_finite(gt_cast(loss, dtype), scale));
}

double gt_scaler_value(gt_scaler *scaler) {
  if (!scaler)
    gt_fail("gt_scaler_value: the scaler is NULL");
  return scaler && step_allows("gt_scaler_value") ? gt_item(scaler->scale) : NAN;
}

bool scaler_update(gt_scaler *scaler, gt_tensor finite) {
  const gt_scaler_options *options = &scaler->options;
  gt_tensor scale = scaler->scale;
  gt_tensor clean = gt_where(finite, gt_add(scaler->clean_steps, gt_scalar(1)), gt_scalar(0));
  gt_tensor grows = gt_ge(clean, gt_integer(options->growth_interval));
  gt_tensor grown = gt_where(grows, gt_mul(scale, gt_scalar(options->growth_factor)), scale);
  gt_tensor shrunk = gt_mul(scale, gt_scalar(options->backoff_factor));
  return gt_write(scale, NULL, gt_where(finite, grown, shrunk)) &&
         gt_write(scaler->clean_steps, NULL, gt_where(grows, gt_scalar(0), clean));
}
