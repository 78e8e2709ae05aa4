/* Giving a model its parallelism: layouts by name pattern, and ZeRO. */
#include "engine/parameter/layouts.h"
#include "engine/parameter/loan.h"
#include "gestalt/autograd.h"
#include "gestalt/creation.h"
#include "nn/model.h"
#include "runtime/options.h"

#include <inttypes.h>

static number_list matching(const name_tree *names, const char *pattern) {
  return pattern ? name_tree_match(names, pattern) : (number_list){0};
}

static bool refuse_pattern(const char *caller, const char *pattern) {
  return gt_fail("%s: \"%s\" matches no parameter's whole name. gt_model_parameter_name lists them",
                 caller, pattern ? pattern : "");
}

/* Joining a dimension is one all-gather only if no later axis splits it too. In place of the first,
 * one that is too short for the ranks, as an expert's gate and up are, is the last choice. */
static int dim_to_shard(const gt_layout *used, const gt_shape *shape, int axis, int64_t ranks) {
  int too_short = 0;
  for (int d = 0; d < shape->ndim; d++) {
    bool is_split_later = false;
    for (int later = axis + 1; later < GT_MAX_MESH_AXES; later++)
      is_split_later |= used->sbp[later] == GT_S(d);
    if (!is_split_later && (d == 0 || shape->dims[d] >= ranks))
      return d;
    too_short = too_short || is_split_later ? too_short : d;
  }
  return too_short;
}

static bool shards_over(const gt_sharding_options *zero, const gt_layout *used, int axis) {
  bool is_chosen = false;
  for (int i = 0; zero->level && i < zero->axes.ndim; i++)
    is_chosen |= zero->axes.dims[i] == axis;
  return is_chosen && used->sbp[axis] == GT_B && axis_size(used->placement, axis) > 1;
}

/* Gives a parameter that has no values yet its four layouts. */
static void assign_layouts(tensor *parameter, const gt_sharding_options *zero, gt_layout used) {
  const gt_shape *shape = &parameter->value.shape;
  gt_layout split = used;
  int64_t ranks = 1;
  for (int axis = 0; axis < placement_axes(used.placement); axis++)
    ranks *= shards_over(zero, &used, axis) ? axis_size(used.placement, axis) : 1;
  for (int axis = 0, dim = -1; shape->ndim > 0 && axis < placement_axes(used.placement); axis++) {
    if (!shards_over(zero, &used, axis))
      continue;
    dim = dim < 0 ? dim_to_shard(&used, shape, axis, ranks) : dim;
    split.sbp[axis] = GT_S(dim);
  }
  parameter->value.layout = zero->level >= GT_SHARD_PARAMETERS ? split : used;
  parameter->value.local.device = used.placement->device;
  if (!parameter->parameter.sharding && layout_equal(&split, &used))
    return;
  if (!parameter->parameter.sharding)
    parameter->parameter.sharding = checked_calloc(1, sizeof(sharding));
  parameter->parameter.sharding->used = used;
  parameter->parameter.sharding->gradient =
      zero->level >= GT_SHARD_GRADIENTS && !zero->keep_gradients ? split : used;
  parameter->parameter.sharding->state = split;
  parameter->parameter.sharding->term_dtype = zero->gradient_dtype;
  parameter->parameter.sharding->keeps_gathered = zero->keep_gathered;
}

/* A link holds a reference, so each leads to a newer tensor, and no circle can form. */
static void link_successors(const gt_tensor *parameters, int count) {
  tensor *next = NULL;
  for (int i = count - 1; i >= 0; i--) {
    tensor *t = handle_peek(parameters[i]);
    if (!t || !t->parameter.sharding || !t->value.memory)
      continue;
    bool links = next && tensor_is_gathered_for_use(t) && next->serial > t->serial &&
                 next->value.layout.placement == t->value.layout.placement;
    tensor_release(t->parameter.sharding->successor);
    t->parameter.sharding->successor = links ? tensor_retain(next) : NULL;
    next = tensor_is_gathered_for_use(t) ? t : next;
  }
}

/* Layers mostly run in the order of their declaration, which is what prefetching goes by. */
void model_link_successors(const gt_model *model) {
  link_successors(model->tensors.items, model->tensors.count);
}

bool gt_set_gather_order(const gt_tensor *parameters, int count) {
  if (count < 0 || (count > 0 && !parameters))
    return gt_fail("gt_set_gather_order: it needs a list of parameters");
  for (int i = 0; i < count; i++)
    if (!handle_resolve("gt_set_gather_order", parameters[i]))
      return false;
  link_successors(parameters, count);
  return true;
}

static tensor *unset_parameter(const label *caller, const gt_model *model, int index) {
  tensor *parameter = handle_resolve(caller->text, model->tensors.items[index]);
  if (parameter && parameter->value.memory) {
    gt_fail("%s already has its values. Place it before gt_model_initialize", caller->text);
    return NULL;
  }
  return parameter;
}

static bool can_place(const gt_model *model, int index, gt_layout layout) {
  const declaration *how = &model->declarations.items[index];
  label caller = {""};
  label_append(&caller, "gt_model_place: %s", how->name);
  tensor *parameter = unset_parameter(&caller, model, index);
  if (!parameter || !layout_check(caller.text, &layout, parameter->value.shape.ndim, GT_F32))
    return false;
  for (int axis = 0; axis < GT_MAX_MESH_AXES; axis++)
    if (layout.sbp[axis] == GT_P && !how->is_buffer)
      return gt_fail("%s: a parameter cannot be P. Use GT_B or GT_S(dim)", caller.text);
  for (int i = 0; how->zero.level && i < how->zero.axes.ndim; i++)
    if (how->zero.axes.dims[i] >= placement_axes(layout.placement))
      return gt_fail("%s: it is sharded over axis %" PRId64
                     ", which %s lacks. Call gt_model_shard afterwards",
                     caller.text, how->zero.axes.dims[i], placement_text(layout.placement).text);
  return true;
}

static void place(gt_model *model, int index, gt_layout layout) {
  tensor *parameter = handle_peek(model->tensors.items[index]);
  layout_check("gt_model_place", &layout, parameter->value.shape.ndim, GT_F32);
  assign_layouts(parameter, &model->declarations.items[index].zero, layout);
}

bool gt_model_place(gt_model *model, const char *pattern, gt_layout layout) {
  const char *caller = "gt_model_place";
  if (!model_check(caller, model))
    return false;
  number_list tensors = matching(&model->tensor_names, pattern);
  number_list sites = matching(&model->site_names, pattern);
  gt_layout checked = layout; /* a site's negative dimensions wait for the activation */
  bool fits = tensors.count + sites.count > 0 || refuse_pattern(caller, pattern);
  for (int i = 0; fits && i < tensors.count; i++)
    fits = can_place(model, tensors.items[i], layout);
  fits = fits && (sites.count == 0 || layout_check(caller, &checked, GT_MAX_DIMS, GT_F32));
  for (int i = 0; fits && i < tensors.count; i++)
    place(model, tensors.items[i], layout);
  for (int i = 0; fits && i < sites.count; i++)
    model->sites.items[sites.items[i]]->layout = layout;
  free(tensors.items);
  free(sites.items);
  return fits;
}

/* ZeRO leaves buffers alone. */
static number_list matching_parameters(const gt_model *model, const char *pattern) {
  number_list found = matching(&model->tensor_names, pattern);
  int kept = 0;
  for (int i = 0; i < found.count; i++)
    if (!model->declarations.items[found.items[i]].is_buffer)
      found.items[kept++] = found.items[i];
  found.count = kept;
  return found;
}

static bool axes_check(const char *caller, gt_placement placement, const gt_dims *axes) {
  for (int i = 0; i < axes->ndim; i++)
    if (axes->dims[i] < 0 || axes->dims[i] >= placement_axes(placement))
      return gt_fail("%s: the placement %s has no axis %" PRId64, caller,
                     placement_text(placement).text, axes->dims[i]);
  return true;
}

static bool read_sharding(const char *caller, gt_sharding_options *zero,
                          const gt_sharding_options *options) {
  if (!options_read(caller, zero, sizeof *zero, options))
    return false;
  if ((unsigned)zero->level > GT_SHARD_PARAMETERS)
    return gt_fail("%s: the level is from 0 to 3, not %d", caller, zero->level);
  if ((uint64_t)zero->axes.ndim > GT_MAX_MESH_AXES)
    return gt_fail("%s: a mesh has at most %d axes to shard over", caller, GT_MAX_MESH_AXES);
  if (zero->axes.ndim == 0)
    zero->axes = GT_DIMS(0);
  return !zero->gradient_dtype || zero->gradient_dtype == GT_BF16 ||
         zero->gradient_dtype == GT_F16 ||
         gt_fail("%s: gradient_dtype is bf16 or f16, or is left out", caller);
}

static bool can_shard(const gt_model *model, int index, const gt_dims *axes) {
  label caller = {""};
  label_append(&caller, "gt_model_shard: %s", model->declarations.items[index].name);
  const tensor *parameter = unset_parameter(&caller, model, index);
  return parameter && axes_check(caller.text, parameter->value.layout.placement, axes);
}

bool gt_model_shard_with(gt_model *model, const char *pattern, const gt_sharding_options *options) {
  gt_sharding_options zero;
  if (!model_check("gt_model_shard", model) || !read_sharding("gt_model_shard", &zero, options))
    return false;
  number_list found = matching_parameters(model, pattern);
  bool fits = found.count > 0 || refuse_pattern("gt_model_shard", pattern);
  for (int i = 0; fits && i < found.count; i++)
    fits = can_shard(model, found.items[i], &zero.axes);
  for (int i = 0; fits && i < found.count; i++) {
    tensor *parameter = handle_peek(model->tensors.items[found.items[i]]);
    model->declarations.items[found.items[i]].zero = zero;
    assign_layouts(parameter, &zero, *tensor_layout(parameter));
  }
  free(found.items);
  return fits;
}

bool gt_model_shard(gt_model *model, const char *pattern, int axis, gt_sharding level) {
  return gt_model_shard_with(
      model, pattern, GT_OPTIONS(gt_sharding_options, .level = level, .axes = GT_DIMS(axis)));
}

gt_tensor gt_sharded_parameter(gt_tensor value, gt_layout layout,
                               const gt_sharding_options *options) {
  const char *caller = "gt_sharded_parameter";
  gt_sharding_options zero;
  const tensor *source = handle_resolve(caller, value);
  if (!source || !read_sharding(caller, &zero, options) ||
      !layout_check(caller, &layout, source->value.shape.ndim, GT_F32) ||
      !axes_check(caller, layout.placement, &zero.axes) ||
      (layout_has(&layout, GT_P) && !gt_fail("%s: a parameter cannot be P", caller)))
    return FAILED;
  tensor planned = {.value.shape = source->value.shape};
  assign_layouts(&planned, &zero, layout);
  const gt_tensor stored = gt_distribute(value, planned.value.layout);
  const gt_tensor result = gt_is_null(stored) ? FAILED : gt_parameter(stored);
  gt_release(stored);
  if (gt_is_null(result))
    free(planned.parameter.sharding);
  else
    handle_peek(result)->parameter.sharding = planned.parameter.sharding;
  return result;
}

static bool has_sbps_of(const gt_layout *a, const gt_layout *b) {
  return !a->placement->local && placements_coincide(a->placement, b->placement) &&
         !memcmp(a->sbp, b->sbp, sizeof a->sbp);
}

gt_tensor gt_parameter_like(gt_tensor value, gt_tensor original) {
  const tensor *source = handle_resolve("gt_parameter_like", value);
  const tensor *old = source ? handle_resolve("gt_parameter_like", original) : NULL;
  if (!old)
    return FAILED;
  const sharding *zero = old->parameter.sharding;
  const gt_layout *given = &source->value.layout;
  if (!zero || !shape_equal(&source->value.shape, &old->value.shape) ||
      !(has_sbps_of(given, &zero->used) || has_sbps_of(given, &old->value.layout)))
    return gt_parameter(value);
  sharding same = {zero->used, zero->state, zero->gradient, zero->term_dtype, zero->keeps_gathered};
  gt_layout stored = old->value.layout;
  stored.placement = same.used.placement = same.state.placement = same.gradient.placement =
      given->placement;
  const gt_tensor shard = gt_to_global(value, stored);
  const gt_tensor result = gt_is_null(shard) ? FAILED : gt_parameter(shard);
  gt_release(shard);
  if (!gt_is_null(result))
    handle_peek(result)->parameter.sharding =
        memcpy(checked_calloc(1, sizeof same), &same, sizeof same);
  return result;
}

/* With no plan the result is the parameter itself, so no plan may hide a write to that. */
static gt_tensor as_view_of(const tensor *parameter, gt_tensor copy) {
  tensor *view = handle_peek(copy);
  if (view) {
    tensor_follow(view, parameter);
    view->version.is_view = true;
  }
  return copy;
}

static gt_tensor in_layout(const char *name, gt_tensor t, gt_layout layout) {
  tensor *source = handle_use_pending(name, t);
  if (!source)
    return FAILED;
  source->autograd.readings--;
  if (layout.placement &&
      !layout_check(name, &layout, source->value.shape.ndim, source->value.local.dtype))
    return FAILED;
  if (!layout.placement || layout_equal(&layout, tensor_layout(source)))
    return handle_create(tensor_retain(source));
  bool is_lent = source->parameter.is_parameter && !source->version.is_view &&
                 !source->autograd.node && !source->parameter.is_loan && !layout.placement->local &&
                 !source->value.layout.placement->local &&
                 layout.placement != source->value.layout.placement && !layout_has(&layout, GT_P);
  if (!is_lent)
    return source->parameter.is_parameter ? as_view_of(source, gt_to_global(t, layout))
                                          : gt_to_global(t, layout);
  tensor *loan = tensor_lend(name, source, &layout);
  return loan ? handle_create(tensor_retain(loan)) : FAILED;
}

gt_tensor gt_site_apply(const gt_site *site, gt_tensor t) {
  if (!site) {
    gt_fail("gt_site_apply: the site is NULL");
    return FAILED;
  }
  return in_layout(site->name.text, t, site->layout);
}

gt_tensor gt_lend(gt_tensor parameter, gt_layout layout) {
  gt_layout checked = layout; /* negative dimensions are resolved against the parameter later */
  return layout_check("gt_lend", &checked, GT_MAX_DIMS, GT_F32)
             ? in_layout("gt_lend", parameter, layout)
             : FAILED;
}
