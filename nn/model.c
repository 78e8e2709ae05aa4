#include "nn/model.h"

#include "engine/capture.h"
#include "engine/job.h"
#include "engine/launch.h"
#include "gestalt/creation.h"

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

void gt_model_destroy(gt_model *model) {
  if (!model)
    return;
  for (int i = 0; i < model->parameters.count; i++) {
    handle_disown(model->parameters.items[i]);
    free(model->declarations.items[i].name);
  }
  for (int i = 0; i < model->sites.count; i++)
    free(model->sites.items[i]);
  free(model->sites.items);
  free(model->parameters.items);
  free(model->declarations.items);
  free(model);
}

GT_PRINTF(2, 0) static bool format_name(label *name, const char *format, va_list arguments) {
  int length = format ? vsnprintf(name->text, sizeof name->text, format, arguments) : 0;
  return (length > 0 && length < (int)sizeof name->text) ||
         gt_fail("in a model, a name has 1 to %zu bytes, not %d", sizeof name->text - 1, length);
}

static bool name_is_free(const gt_model *model, const char *name) {
  for (int i = 0; i < model->declarations.count; i++)
    if (!strcmp(model->declarations.items[i].name, name))
      return gt_fail("the model already has a parameter named \"%s\"", name);
  for (int i = 0; i < model->sites.count; i++)
    if (!strcmp(model->sites.items[i]->name.text, name))
      return gt_fail("the model already has a site named \"%s\"", name);
  return true;
}

static bool declaration_check(const gt_model *model, const char *name, gt_initializer initializer) {
  if (!name_is_free(model, name))
    return false;
  return (isfinite(initializer.mean) && isfinite(initializer.deviation) &&
          initializer.deviation >= 0) ||
         gt_fail("gt_model_parameter: \"%s\" needs a finite mean and a deviation of 0 or more, not "
                 "%g and %g",
                 name, initializer.mean, initializer.deviation);
}

gt_tensor gt_model_parameter(gt_model *model, gt_shape shape, gt_initializer initializer,
                             const char *name, ...) {
  label full;
  va_list arguments;
  va_start(arguments, name);
  bool named = model_check("gt_model_parameter", model) && format_name(&full, name, arguments);
  va_end(arguments);
  if (!named || !shape_check(full.text, &shape) ||
      !declaration_check(model, full.text, initializer))
    return FAILED;
  tensor *parameter =
      tensor_create(&(global){.shape = shape,
                              .layout = gt_layout_broadcast(model->placement),
                              .local = {.dtype = GT_F32, .device = model->placement->device}});
  parameter->is_leaf = parameter->is_parameter = true;
  gt_tensor handle = handle_own(parameter);
  LIST_PUSH(model->parameters, handle);
  LIST_PUSH(model->declarations, (declaration){checked_strdup(full.text), initializer});
  return handle;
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
  if (!model_check("gt_model_initialize", model) || !capture_allows("gt_model_initialize"))
    return false;
  for (int i = 0; i < model->parameters.count; i++) {
    tensor *parameter = handle_resolve("gt_model_initialize", model->parameters.items[i]);
    if (!parameter || (!parameter->value.memory &&
                       !initialize(parameter, model->declarations.items[i].initializer)))
      return false;
  }
  return true;
}

int gt_model_parameter_count(const gt_model *model) {
  return model_check("gt_model_parameter_count", model) ? model->parameters.count : 0;
}

const gt_tensor *gt_model_parameters(const gt_model *model) {
  return model_check("gt_model_parameters", model) ? model->parameters.items : NULL;
}

const char *gt_model_parameter_name(const gt_model *model, int index) {
  if (!model_check("gt_model_parameter_name", model))
    return NULL;
  if (index >= 0 && index < model->declarations.count)
    return model->declarations.items[index].name;
  gt_fail("gt_model_parameter_name: there is no parameter %d in a model of %d", index,
          model->declarations.count);
  return NULL;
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
