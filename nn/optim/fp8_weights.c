#include "nn/optim/fp8_weights.h"

#include "engine/graph/step_log.h"
#include "engine/launch.h"
#include "engine/parameter/cached_cast.h"
#include "engine/parameter/layouts.h"
#include "engine/quantize.h"
#include "fusion/fusion.h"
#include "runtime/error.h"

#include <stdlib.h>

bool fp8_weights_find(fp8_weights *found, const parameter_list *list) {
  for (int i = 0; i < list->count; i++) {
    tensor *t = list->parameters[i];
    if (!list->gradients[i] || !tensor_cast_is_fresh(t) || !tensor_cast_is_fp8(t))
      continue;
    if (!found->weights)
      found->weights = checked_calloc((size_t)list->count, sizeof(tensor *));
    found->weights[i] = t;
    found->count = list->count;
  }
  if (!found->weights)
    return true;
  found->maxima = storage_create(list->device, (size_t)found->count * sizeof(float));
  if (!found->maxima)
    return false;
  const array all = array_dense(found->maxima->data, GT_F32, list->device, &GT_SHAPE(found->count));
  return launch_fill("maximum", &all, 0);
}

float *fp8_weights_maximum(const fp8_weights *found, int parameter) {
  return found->weights && found->weights[parameter] ? (float *)found->maxima->data + parameter
                                                     : NULL;
}

/* Takes the weights on the placement of the one at `first` off the list. */
static bool refresh_placement(fp8_weights *found, int first) {
  gt_layout split = gt_layout_broadcast(found->weights[first]->value.layout.placement);
  uint64_t lineage = 0;
  for (int i = first; i < found->count; i++) {
    const tensor *t = found->weights[i];
    if (!t || t->value.layout.placement != split.placement)
      continue;
    lineage += t->value.lineage;
    for (int axis = 0; axis < GT_MAX_MESH_AXES; axis++)
      split.sbp[axis] = sbp_is_split(tensor_state_layout(t)->sbp[axis]) ? GT_S(0) : split.sbp[axis];
  }
  maxima travelling;
  maxima_begin(&travelling, found->maxima, found->count, &split, lineage);
  storage *merged = maxima_finish(&travelling);
  bool done = merged != NULL;
  for (int i = first; done && i < found->count; i++) {
    tensor *t = found->weights[i];
    if (!t || t->value.layout.placement != split.placement)
      continue;
    const quantized copy = {.plain = t->parameter.cast, .scale = t->parameter.cast_scale};
    done = storage_before_write(copy.scale.memory) &&
           quantize_into(&copy, &t->value, (const float *)merged->data + i, FP8_E4M3);
    t->parameter.cast_writes = done ? tensor_writes(t) : t->parameter.cast_writes;
    step_note_cast(t, true);
    found->weights[i] = NULL;
  }
  storage_release(merged);
  return done;
}

bool fp8_weights_refresh(fp8_weights *found) {
  for (int i = 0; i < found->count; i++)
    if (found->weights[i] && !refresh_placement(found, i))
      return false;
  return true;
}

void fp8_weights_release(fp8_weights *found) {
  free(found->weights);
  storage_release(found->maxima);
}
