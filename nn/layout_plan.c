/* Giving a model its parallelism: layouts by name pattern, and ZeRO. */
#include "engine/loan.h"
#include "gestalt/creation.h"
#include "nn/model.h"

#include <fnmatch.h>

static bool matches(const char *pattern, const char *name) {
  return pattern && fnmatch(pattern, name, 0) == 0;
}

static bool refuse_pattern(const char *caller, const char *pattern) {
  return gt_fail("%s: \"%s\" matches no parameter's whole name. gt_model_parameter_name lists them",
                 caller, pattern ? pattern : "");
}

/* Joining a dimension is one all-gather only if no later axis splits it too. */
static int dim_to_shard(const gt_layout *used, int64_t ndim, int axis) {
  for (int d = 0; d < ndim; d++) {
    bool is_split_later = false;
    for (int later = axis + 1; later < GT_MAX_MESH_AXES; later++)
      is_split_later |= used->sbp[later] == GT_S(d);
    if (!is_split_later)
      return d;
  }
  return 0;
}

/* Gives a parameter that has no values yet its four layouts. */
static void assign_layouts(tensor *parameter, const declaration *how, gt_layout used) {
  int axis = how->shard_axis;
  gt_layout split = used;
  if (how->shard_level && parameter->value.shape.ndim > 0 && used.sbp[axis] == GT_B &&
      axis_size(used.placement, axis) > 1)
    split.sbp[axis] = GT_S(dim_to_shard(&used, parameter->value.shape.ndim, axis));
  parameter->value.layout = how->shard_level >= GT_SHARD_PARAMETERS ? split : used;
  parameter->value.local.device = used.placement->device;
  if (!parameter->sharding && layout_equal(&split, &used))
    return;
  if (!parameter->sharding)
    parameter->sharding = checked_calloc(1, sizeof(sharding));
  parameter->sharding->used = used;
  parameter->sharding->gradient = how->shard_level >= GT_SHARD_GRADIENTS ? split : used;
  parameter->sharding->state = split;
}

/* Layers mostly run in the order of their declaration, which is what prefetching goes by. */
static void link_successors(const gt_model *model) {
  tensor *next = NULL;
  for (int i = model->tensors.count - 1; i >= 0; i--) {
    tensor *t = handle_peek(model->tensors.items[i]);
    if (!t || !t->sharding)
      continue;
    bool links = next && tensor_is_gathered_for_use(t) &&
                 next->value.layout.placement == t->value.layout.placement;
    tensor_release(t->sharding->successor);
    t->sharding->successor = links ? tensor_retain(next) : NULL;
    next = tensor_is_gathered_for_use(t) ? t : next;
  }
}

static tensor *unset_parameter(const label *caller, const gt_model *model, int index) {
  tensor *parameter = handle_resolve(caller->text, model->tensors.items[index]);
  if (parameter && parameter->value.memory) {
    gt_fail("%s already has its values. Place it before gt_model_initialize", caller->text);
    return NULL;
  }
  return parameter;
}

/* Checks the layout for one parameter, and unless this is a `trial`, gives it. */
static bool place(gt_model *model, int index, gt_layout layout, bool trial) {
  const declaration *how = &model->declarations.items[index];
  label caller = {""};
  label_append(&caller, "gt_model_place: %s", how->name);
  tensor *parameter = unset_parameter(&caller, model, index);
  if (!parameter || !layout_check(caller.text, &layout, parameter->value.shape.ndim, GT_F32))
    return false;
  for (int axis = 0; axis < GT_MAX_MESH_AXES; axis++)
    if (layout.sbp[axis] == GT_P && !how->is_buffer)
      return gt_fail("%s: a parameter cannot be P. Use GT_B or GT_S(dim)", caller.text);
  if (how->shard_level && how->shard_axis >= placement_axes(layout.placement))
    return gt_fail("%s: it is sharded over axis %d, which %s lacks. Call gt_model_shard afterwards",
                   caller.text, how->shard_axis, placement_text(layout.placement).text);
  if (!trial)
    assign_layouts(parameter, how, layout);
  return true;
}

static bool place_matches(gt_model *model, const char *pattern, gt_layout layout, bool trial) {
  int found = 0;
  for (int i = 0; i < model->tensors.count; i++) {
    if (!matches(pattern, model->declarations.items[i].name))
      continue;
    if (!place(model, i, layout, trial))
      return false;
    found++;
  }
  for (int i = 0; i < model->sites.count; i++) {
    gt_layout checked = layout; /* negative dimensions wait for the activation */
    if (!matches(pattern, model->sites.items[i]->name.text))
      continue;
    if (!layout_check("gt_model_place", &checked, GT_MAX_DIMS, GT_F32))
      return false;
    if (!trial)
      model->sites.items[i]->layout = layout;
    found++;
  }
  return found > 0 || refuse_pattern("gt_model_place", pattern);
}

bool gt_model_place(gt_model *model, const char *pattern, gt_layout layout) {
  if (!model_check("gt_model_place", model) || !place_matches(model, pattern, layout, true))
    return false;
  place_matches(model, pattern, layout, false);
  link_successors(model);
  return true;
}

/* ZeRO leaves buffers alone. */
static bool matches_parameter(const gt_model *model, int index, const char *pattern) {
  const declaration *how = &model->declarations.items[index];
  return !how->is_buffer && matches(pattern, how->name);
}

static bool can_shard(const gt_model *model, const char *pattern, int axis) {
  int found = 0;
  for (int i = 0; i < model->tensors.count; i++) {
    label caller = {""};
    if (!matches_parameter(model, i, pattern))
      continue;
    label_append(&caller, "gt_model_shard: %s", model->declarations.items[i].name);
    const tensor *parameter = unset_parameter(&caller, model, i);
    if (!parameter)
      return false;
    gt_placement placement = parameter->value.layout.placement;
    if (axis < 0 || axis >= placement_axes(placement))
      return gt_fail("%s: the placement %s has no axis %d", caller.text,
                     placement_text(placement).text, axis);
    found++;
  }
  return found > 0 || refuse_pattern("gt_model_shard", pattern);
}

bool gt_model_shard(gt_model *model, const char *pattern, int axis, gt_sharding level) {
  if (!model_check("gt_model_shard", model) || !can_shard(model, pattern, axis))
    return false;
  if ((unsigned)level > GT_SHARD_PARAMETERS)
    return gt_fail("gt_model_shard: the level is from 0 to 3, not %d", level);
  for (int i = 0; i < model->tensors.count; i++) {
    declaration *how = &model->declarations.items[i];
    if (!matches_parameter(model, i, pattern))
      continue;
    tensor *parameter = handle_peek(model->tensors.items[i]);
    how->shard_axis = axis;
    how->shard_level = level;
    assign_layouts(parameter, how, *tensor_layout(parameter));
  }
  link_successors(model);
  return true;
}

gt_tensor gt_site_apply(const gt_site *site, gt_tensor t) {
  if (!site) {
    gt_fail("gt_site_apply: the site is NULL");
    return FAILED;
  }
  const char *name = site->name.text;
  tensor *source = handle_use(name, t);
  if (!source)
    return FAILED;
  gt_layout layout = site->layout;
  if (layout.placement &&
      !layout_check(name, &layout, source->value.shape.ndim, source->value.local.dtype))
    return FAILED;
  if (!layout.placement || layout_equal(&layout, tensor_layout(source)))
    return handle_create(tensor_retain(source));
  bool is_lent = source->is_parameter && !source->is_view && !source->node && !source->is_loan &&
                 !layout.placement->local && !source->value.layout.placement->local &&
                 layout.placement != source->value.layout.placement && !layout_has(&layout, GT_P);
  if (!is_lent)
    return gt_to_global(t, layout);
  tensor *loan = tensor_lend("gt_site_apply", source, &layout);
  return loan ? handle_create(tensor_retain(loan)) : FAILED;
}
