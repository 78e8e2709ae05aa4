#include "engine/origin.h"

#include "fusion/fusion.h"
#include "runtime/recycler.h"

enum { MOST_STEPS = 8 };

static recycler origins = {.record_bytes = sizeof(origin)};
static origin *latest[2]; /* among global tensors, and among local ones */

static void forget(origin **layer) {
  origin *old = *layer;
  tensor *inputs[ORIGIN_INPUTS];
  if (!old)
    return;
  *layer = NULL;
  for (int i = 0; i < ORIGIN_INPUTS; i++) {
    inputs[i] = old->inputs[i];
    old->inputs[i] = NULL;
    global_release(&old->used[i]);
  }
  for (int i = 0; i < ORIGIN_INPUTS; i++)
    tensor_release(inputs[i]);
}

void origin_forget(gt_placement placement) {
  forget(&latest[placement->local]);
}

void origins_forget(void) {
  forget(&latest[0]);
  forget(&latest[1]);
}

static void release(origin *step) {
  while (step && --step->references == 0) {
    origin *before = step->before;
    for (int i = 0; i < 2; i++)
      if (latest[i] == step)
        forget(&latest[i]);
    recycler_give(&origins, step);
    step = before;
  }
}

static origin *attach(tensor *result) {
  origin *made = result->fusion.origin = recycler_take(&origins);
  made->references = 1;
  made->release = release;
  made->shape = result->value.shape;
  made->slice_dim = -1;
  made->writes = tensor_writes(result);
  return made;
}

void origin_start(tensor *result, tensor *const *inputs, const global *const *used,
                  const void *region, bool recording) {
  const global *value = &result->value;
  origin **place = &latest[value->layout.placement->local];
  forget(place);
  if (!fusion.on || value->shape.ndim < 2 || layout_has(&value->layout, GT_P) ||
      shape_count(&value->shape) < max64(fusion.least_logits, 1))
    return;
  for (int i = 0; value->layout.placement->local && i < ORIGIN_INPUTS; i++)
    if (inputs[i] && inputs[i]->value.memory->exposed)
      return;
  origin *layer = *place = attach(result);
  layer->region = region;
  layer->was_recorded = recording;
  for (int i = 0; i < ORIGIN_INPUTS; i++) {
    if (!inputs[i])
      continue;
    layer->inputs[i] = tensor_retain(inputs[i]);
    layer->used[i] = global_share(used[i]);
    layer->input_writes[i] = tensor_writes(inputs[i]);
  }
}

static const origin *layer_of(const tensor *t, bool recording) {
  const origin *layer = t->fusion.origin;
  if (!layer || layer->writes != tensor_writes(t) || t->autograd.is_leaf)
    return NULL;
  while (layer->before)
    layer = layer->before;
  return layer->inputs[0] && layer->was_recorded == recording ? layer : NULL;
}

void origin_pass_on(tensor *result, const tensor *source, int64_t slice_dim, int64_t slice_start,
                    bool recording) {
  origin *before = source->fusion.origin;
  if (!result || !layer_of(source, recording) || before->depth == MOST_STEPS)
    return;
  const gt_shape *shape = &result->value.shape;
  const int64_t classes = before->shape.dims[before->shape.ndim - 1];
  if (shape->ndim < 2 || shape->dims[shape->ndim - 1] != classes)
    return;
  origin *step = attach(result);
  step->before = before;
  before->references++;
  step->depth = before->depth + 1;
  step->slice_dim = slice_dim;
  step->slice_start = slice_start;
}

const origin *origin_layer_of(const tensor *t, const void *region, bool recording) {
  const origin *layer = layer_of(t, recording);
  for (int i = 0; layer && i < ORIGIN_INPUTS; i++)
    if (layer->inputs[i] && layer->input_writes[i] != tensor_writes(layer->inputs[i]))
      return NULL;
  return layer && layer->region == region ? layer : NULL;
}
