#include "engine/parameter/cached_cast.h"

#include "engine/graph/step_log.h"
#include "engine/launch.h"

/* The copy is refreshed in place. A node that saved the old copy finds it stale, since the
 * parameter has been written. */
const global *tensor_cached_cast(tensor *parameter, gt_dtype dtype) {
  global *cast = &parameter->parameter.cast;
  bool fits = cast->memory && cast->local.dtype == dtype;
  cast->lineage = parameter->value.lineage;
  if (fits && tensor_cast_is_fresh(parameter)) {
    step_note_cast(parameter, true);
    return cast;
  }
  if (!fits) {
    global_release(cast);
    if (!global_create(cast, &parameter->value.shape, dtype, &parameter->value.layout))
      return NULL;
    cast->lineage = parameter->value.lineage;
  }
  if (!global_compute(&parameter->value) || !global_claim(cast) ||
      !launch_copy("cast", &cast->local, &parameter->value.local)) {
    global_release(cast);
    return NULL;
  }
  parameter->parameter.cast_writes = tensor_writes(parameter);
  step_note_cast(parameter, false);
  return cast;
}

const global *tensor_source(tensor *t, gt_dtype dtype) {
  bool is_cached = t->parameter.is_parameter && !t->version.is_view && !t->autograd.node &&
                   dtype_is_half(dtype) && t->value.local.dtype == GT_F32 &&
                   !layout_has(&t->value.layout, GT_P);
  return is_cached ? tensor_cached_cast(t, dtype) : &t->value;
}
