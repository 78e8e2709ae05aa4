#include "nn/model.h"

#include "engine/graph/step_log.h"
#include "engine/job.h"
#include "engine/launch.h"
#include "engine/parameter/prefetch.h"
#include "gestalt/batch_norm.h"
#include "gestalt/creation.h"
#include "runtime/utf8.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>

bool model_check(const char *caller, const gt_model *model) {
  return job_check(caller) && (model || gt_fail("%s: the model is NULL", caller));
}

gt_model *gt_model_create(gt_placement placement) {
  if (!job_check("gt_model_create") ||
      (!placement && !gt_fail("gt_model_create: the placement is NULL")))
    return NULL;
  gt_model *model = checked_calloc(1, sizeof *model);
  model->placement = placement;
  return model;
}

static void roster_free(const roster *kind) {
  free(kind->handles.items);
  free((void *)kind->names.items);
}

void gt_model_destroy(gt_model *model) {
  if (!model)
    return;
  prefetches_drop();
  for (int i = 0; i < model->tensors.count; i++) {
    handle_disown(model->tensors.items[i]);
    free(model->declarations.items[i].name);
  }
  for (int i = 0; i < model->sites.count; i++)
    free(model->sites.items[i]);
  free(model->sites.items);
  roster_free(&model->parameters);
  roster_free(&model->buffers);
  free(model->tensors.items);
  free(model->declarations.items);
  free(model->tensor_names.items);
  free(model->site_names.items);
  free(model);
}

_Static_assert(sizeof(label) > MOST_NAME_BYTES, "a label holds a name");

/* A name that no checkpoint could hold is refused now, and not after the training. */
GT_PRINTF(2, 0) static bool format_name(label *name, const char *format, va_list arguments) {
  int length = format ? vsnprintf(name->text, sizeof name->text, format, arguments) : 0;
  if (length < 1 || length > MOST_NAME_BYTES)
    return gt_fail("in a model, a name has 1 to %d bytes, not %d", MOST_NAME_BYTES, length);
  return utf8_is_valid(name->text) ||
         gt_fail("in a model, a name must be UTF-8, and \"%s\" is not", name->text);
}

static bool name_is_free(const gt_model *model, const char *name) {
  const int index = name_tree_find(&model->tensor_names, name);
  if (index != NO_NAME)
    return gt_fail("the model already has a %s named \"%s\"",
                   model->declarations.items[index].is_buffer ? "buffer" : "parameter", name);
  return name_tree_find(&model->site_names, name) == NO_NAME ||
         gt_fail("the model already has a site named \"%s\"", name);
}

static bool initializer_check(const char *caller, const char *name, gt_initializer initializer) {
  return (isfinite(initializer.mean) && isfinite(initializer.deviation) &&
          initializer.deviation >= 0) ||
         gt_fail("%s: \"%s\" needs a finite mean and a deviation of 0 or more, not %g and %g",
                 caller, name, initializer.mean, initializer.deviation);
}

GT_PRINTF(5, 0)
static gt_tensor declare(const char *caller, gt_model *model, gt_shape shape, declaration how,
                         const char *format, va_list arguments) {
  label name;
  if (!model_check(caller, model) || !format_name(&name, format, arguments) ||
      !shape_check(name.text, &shape) || !name_is_free(model, name.text) ||
      !initializer_check(caller, name.text, how.initializer))
    return FAILED;
  tensor *declared =
      tensor_create(&(global){.shape = shape,
                              .layout = gt_layout_broadcast(model->placement),
                              .local = {.dtype = GT_F32, .device = model->placement->device}});
  declared->autograd.is_leaf = declared->parameter.is_parameter = !how.is_buffer;
  gt_tensor handle = handle_own(declared);
  roster *kind = how.is_buffer ? &model->buffers : &model->parameters;
  how.name = checked_strdup(name.text);
  name_tree_add(&model->tensor_names, how.name, model->tensors.count);
  LIST_PUSH(model->tensors, handle);
  LIST_PUSH(model->declarations, how);
  LIST_PUSH(kind->handles, handle);
  LIST_PUSH(kind->names, how.name);
  return handle;
}

gt_tensor gt_model_parameter(gt_model *model, gt_shape shape, gt_initializer initializer,
                             const char *name, ...) {
  va_list arguments;
  va_start(arguments, name);
  gt_tensor parameter = declare("gt_model_parameter", model, shape,
                                (declaration){.initializer = initializer}, name, arguments);
  va_end(arguments);
  return parameter;
}

gt_tensor gt_model_buffer(gt_model *model, gt_shape shape, double value, const char *name, ...) {
  declaration how = {.initializer = {.mean = value}, .is_buffer = true};
  va_list arguments;
  va_start(arguments, name);
  gt_tensor buffer = declare("gt_model_buffer", model, shape, how, name, arguments);
  va_end(arguments);
  return buffer;
}

const gt_site *gt_model_site(gt_model *model, const char *name, ...) {
  label full;
  va_list arguments;
  va_start(arguments, name);
  bool named = model_check("gt_model_site", model) && format_name(&full, name, arguments);
  va_end(arguments);
  if (!named || !name_is_free(model, full.text))
    return NULL;
  gt_site *site = checked_calloc(1, sizeof *site);
  site->name = full;
  name_tree_add(&model->site_names, full.text, model->sites.count);
  LIST_PUSH(model->sites, site);
  return site;
}

/* In place, so that no rank holds a shard twice. */
static bool apply_constant(map_function function, const array *values, double constant) {
  return launch_map("initialize", &(map_args){.function = function,
                                              .compute = GT_F32,
                                              .out = values,
                                              .in = {{.array = values}, {.real = constant}}});
}

static bool initialize(tensor *parameter, gt_initializer how) {
  global *value = &parameter->value;
  bool is_random = how.deviation > 0;
  gt_tensor handle = is_random ? gt_randn(value->shape, GT_F32, value->layout)
                               : gt_full(value->shape, how.mean, GT_F32, value->layout);
  const tensor *made = handle_peek(handle);
  bool done = made != NULL;
  if (done && is_random)
    done = apply_constant(MAP_MUL, &made->value.local, how.deviation) &&
           apply_constant(MAP_ADD, &made->value.local, how.mean);
  if (done)
    *value = global_share(&made->value);
  gt_release(handle);
  return done;
}

bool gt_model_initialize(gt_model *model) {
  if (!model_check("gt_model_initialize", model) || !step_allows("gt_model_initialize"))
    return false;
  for (int i = 0; i < model->tensors.count; i++) {
    tensor *parameter = handle_resolve("gt_model_initialize", model->tensors.items[i]);
    if (!parameter || (!parameter->value.memory &&
                       !initialize(parameter, model->declarations.items[i].initializer)))
      return false;
  }
  model_link_successors(model);
  return true;
}

static const char *name_at(const char *caller, const roster *kind, const char *noun, int index) {
  if (index >= 0 && index < kind->names.count)
    return kind->names.items[index];
  gt_fail("%s: there is no %s %d in a model of %d", caller, noun, index, kind->names.count);
  return NULL;
}

int gt_model_parameter_count(const gt_model *model) {
  return model_check(__func__, model) ? model->parameters.handles.count : 0;
}

const gt_tensor *gt_model_parameters(const gt_model *model) {
  return model_check(__func__, model) ? model->parameters.handles.items : NULL;
}

const char *gt_model_parameter_name(const gt_model *model, int index) {
  return model_check(__func__, model) ? name_at(__func__, &model->parameters, "parameter", index)
                                      : NULL;
}

int gt_model_buffer_count(const gt_model *model) {
  return model_check(__func__, model) ? model->buffers.handles.count : 0;
}

const gt_tensor *gt_model_buffers(const gt_model *model) {
  return model_check(__func__, model) ? model->buffers.handles.items : NULL;
}

const char *gt_model_buffer_name(const gt_model *model, int index) {
  return model_check(__func__, model) ? name_at(__func__, &model->buffers, "buffer", index) : NULL;
}

GT_PRINTF(4, 0)
static gt_layer declare_layer(gt_model *model, gt_shape weight_shape, gt_initializer weight,
                              const char *format, va_list arguments) {
  gt_layer layer = {FAILED, FAILED};
  label name;
  if (format_name(&name, format, arguments))
    layer.weight = gt_model_parameter(model, weight_shape, weight, "%s.weight", name.text);
  if (!gt_is_null(layer.weight))
    layer.bias = gt_model_parameter(model, GT_SHAPE(weight_shape.dims[0]), (gt_initializer){0},
                                    "%s.bias", name.text);
  return layer;
}

gt_layer gt_model_linear(gt_model *model, int64_t in, int64_t out, double deviation,
                         const char *name, ...) {
  va_list arguments;
  va_start(arguments, name);
  gt_layer layer = declare_layer(model, GT_SHAPE(out, in), (gt_initializer){.deviation = deviation},
                                 name, arguments);
  va_end(arguments);
  return layer;
}

gt_layer gt_model_layer_norm(gt_model *model, int64_t width, const char *name, ...) {
  va_list arguments;
  va_start(arguments, name);
  gt_layer layer =
      declare_layer(model, GT_SHAPE(width), (gt_initializer){.mean = 1}, name, arguments);
  va_end(arguments);
  return layer;
}

gt_batch_norm_layer gt_model_batch_norm(gt_model *model, int64_t channels, const char *name, ...) {
  gt_batch_norm_layer layer = {FAILED, FAILED, FAILED, FAILED};
  label full;
  va_list arguments;
  va_start(arguments, name);
  bool named = format_name(&full, name, arguments);
  va_end(arguments);
  if (!named)
    return layer;
  gt_layer affine = gt_model_layer_norm(model, channels, "%s", full.text);
  layer.weight = affine.weight;
  layer.bias = affine.bias;
  if (!gt_is_null(layer.bias))
    layer.running_mean =
        gt_model_buffer(model, GT_SHAPE(channels), 0, "%s.running_mean", full.text);
  if (!gt_is_null(layer.running_mean))
    layer.running_variance =
        gt_model_buffer(model, GT_SHAPE(channels), 1, "%s.running_var", full.text);
  return layer;
}
