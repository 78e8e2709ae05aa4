#include "engine/parameter/cached_cast.h"

#include "engine/graph/step_log.h"
#include "engine/launch.h"
#include "engine/quantize.h"

bool tensor_fill_cast(tensor *parameter, const global *cast) {
  if (cast->local.dtype != GT_U8)
    return launch_copy("cast", &cast->local, &parameter->value.local);
  global *scale = &parameter->parameter.cast_scale;
  gt_placement placement = cast->layout.placement;
  if (scale->layout.placement != placement)
    global_release(scale);
  quantizing q;
  return (scale->memory ? global_claim(scale) : quantized_create_scale(scale, placement)) &&
         quantize_begin(&q, &parameter->value, COPY_PLAIN) &&
         quantize_finish(&q, FP8_E4M3, &(quantized){.plain = *cast, .scale = *scale});
}

/* The copy is refreshed in place. A node that saved the old copy finds it stale, since the
 * parameter has been written. */
const global *tensor_cached_cast(tensor *parameter, gt_dtype dtype) {
  global *cast = &parameter->parameter.cast;
  bool fits = cast->memory && cast->local.dtype == dtype_held(dtype);
  cast->lineage = parameter->value.lineage;
  if (fits && tensor_cast_is_fresh(parameter)) {
    step_note_cast(parameter, true);
    return cast;
  }
  if (!fits) {
    global_release(cast);
    if (!global_create(cast, &parameter->value.shape, dtype_held(dtype), &parameter->value.layout))
      return NULL;
    cast->lineage = parameter->value.lineage;
  }
  if (!global_compute(&parameter->value) || !global_claim(cast) ||
      !tensor_fill_cast(parameter, cast)) {
    global_release(cast);
    return NULL;
  }
  parameter->parameter.cast_writes = tensor_writes(parameter);
  step_note_cast(parameter, false);
  return cast;
}

bool tensor_caches_cast(const tensor *t, gt_dtype dtype) {
  const gt_dtype own = t->value.local.dtype;
  return t->parameter.is_parameter && !t->version.is_view && !t->autograd.node &&
         (dtype == DTYPE_FP8 ? own == GT_F32 || own == GT_BF16
                             : own == GT_F32 && dtype_is_half(dtype)) &&
         !layout_has(&t->value.layout, GT_P);
}

const global *tensor_source(tensor *t, gt_dtype dtype) {
  return tensor_caches_cast(t, dtype) ? tensor_cached_cast(t, dtype) : &t->value;
}
