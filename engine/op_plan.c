#include "engine/op_plan.h"

#include "autocast/autocast.h"
#include "engine/graph/step_log.h"
#include "engine/lineage.h"
#include "engine/routed.h"
#include "runtime/cache.h"
#include "runtime/error.h"

#include <stdarg.h>
#include <stdio.h>

enum {
  LAYOUT_WORDS = sizeof(gt_layout) / sizeof(uint64_t),
  MOST_KEY_WORDS =
      2 + LAYOUT_WORDS + MOST_ATTRIBUTE_BYTES / sizeof(uint64_t) + MOST_INPUTS * (2 + GT_MAX_DIMS),
};

static cache plans = {.capacity = 4096};

bool routing_enabled = true;

bool gt_set_routing_enabled(bool on) {
  const bool before = routing_enabled;
  routing_enabled = on;
  return before;
}

/* A step's eager runs must make the plans and the communicators that its capture will use. */
static bool may_route(const op *definition) {
  return definition->routed && routing_enabled && !step_is_running();
}

const char *op_operand_name(const op *definition, int input) {
  const char *name = definition->operands;
  for (; input > 0 && strchr(name, ','); input--)
    name = strchr(name, ',') + 1;
  return name;
}

bool op_refuse(const op_call *call, const char *remedy, const char *problem, ...) {
  char text[1536];
  va_list arguments;
  va_start(arguments, problem);
  vsnprintf(text, sizeof text, problem, arguments);
  va_end(arguments);
  const char *separator = ": ";
  for (int i = 0; i < call->op->inputs; i++) {
    const tensor *t = handle_peek(call->in[i]);
    const char *name = op_operand_name(call->op, i);
    size_t used = strlen(text);
    if (!t)
      continue;
    snprintf(text + used, sizeof text - used, "%s%.*s is %s", separator, (int)strcspn(name, ","),
             name, global_text(&t->value).text);
    separator = ", ";
  }
  label advice;
  error_rename(advice.text, sizeof advice.text, remedy ? remedy : "");
  return gt_fail("%s: %s%s%s", call->op->name, text, remedy ? ". " : "", advice.text);
}

gt_placement op_placement(const op_call *call, tensor *const *inputs) {
  gt_placement found = NULL;
  for (int i = 0; i < call->op->inputs; i++) {
    gt_placement own = inputs[i] ? inputs[i]->value.layout.placement : found;
    if (found && placement_joins_meta(found) && placement_joins_meta(own))
      found = own = found->meta ? found : own;
    if (found && own != found) {
      op_refuse(call, "Move one with gt_to_global, gt_to_local or gt_to_device",
                "the inputs are on different placements, %s and %s", placement_text(found).text,
                placement_text(own).text);
      return NULL;
    }
    found = own;
  }
  if (!found && !call->preferred.placement)
    op_refuse(call, NULL, "at least one input must be a tensor");
  return found ? found : call->preferred.placement;
}

bool op_autocast(const op_call *call, tensor *const *inputs, gt_device device, gt_dtype *dtypes) {
  const op *definition = call->op;
  for (int i = 0; i < definition->inputs; i++)
    dtypes[i] = inputs[i] ? inputs[i]->value.local.dtype : GT_DTYPE_DEFAULT;
  if (!autocast.dtype[device] || definition->internal)
    return true;
  /* Constants such as class weights keep their precision. */
  for (int i = 0; i < definition->inputs; i++)
    if (definition->no_gradient & INPUT(i))
      dtypes[i] = GT_DTYPE_DEFAULT;
  bool known = autocast_apply(definition->name, autocast.dtype[device], dtypes, definition->inputs);
  for (int i = 0; i < definition->inputs; i++)
    if (inputs[i] && !dtypes[i])
      dtypes[i] = inputs[i]->value.local.dtype;
  return known;
}

bool op_infer_rule(const op_call *call, tensor *const *inputs, gt_placement placement,
                   layout_rule *rule) {
  const op *definition = call->op;
  gt_dtype dtypes[MOST_INPUTS] = {0};
  if (!op_autocast(call, inputs, placement->device, dtypes))
    return false;
  rule->input_count = definition->inputs;
  rule->output_count = 1;
  rule->preferred = call->preferred;
  for (int i = 0; i < definition->inputs; i++)
    if (inputs[i])
      rule->in[i] = (rule_operand){.dtype = dtypes[i],
                                   .shape = inputs[i]->value.shape,
                                   .layout = *tensor_layout(inputs[i]),
                                   .pinned = inputs[i]->parameter.is_parameter};
  label problem = {""};
  if (definition->factors &&
      !rule_apply_factors(rule, definition->factors, definition->whole, &problem))
    return op_refuse(call, definition->remedy, "%s%s%s",
                     definition->mismatch ? definition->mismatch : "",
                     definition->mismatch ? ": " : "", problem.text);
  rule_apply_linear(rule, definition->linear);
  for (int o = 0; o < MOST_OUTPUTS; o++)
    rule->out[o].dtype = dtypes[0];
  if (definition->infer && !definition->infer(call, rule))
    return false;
  for (int o = 0; o < rule->output_count; o++)
    if (!shape_check(definition->name, &rule->out[o].shape))
      return false;
  return true;
}

static bool make_plan(const op_call *call, tensor *const *inputs, op_plan *plan) {
  layout_rule rule = {0};
  plan->placement = op_placement(call, inputs);
  if (!plan->placement || !op_infer_rule(call, inputs, plan->placement, &rule))
    return false;
  for (int i = 0; i < rule.input_count; i++) {
    if (!inputs[i])
      continue;
    gt_dtype given = inputs[i]->value.local.dtype;
    bool exact = dtype_keeps_sums(given, rule.in[i].dtype);
    plan->in_dtype[i] = exact && call->op->widens ? given : rule.in[i].dtype;
    rule.in[i].reduce_partial = !exact || !dtype_keeps_sums(given, rule.out[0].dtype);
    if (exact)
      rule.in[i].dtype = given; /* it travels in this dtype */
  }
  if (may_route(call->op)) {
    rule.keys = call->op->routed->keys;
    rule.owner = call->op->routed->owner;
  }
  plan->layouts = signature_choose(&rule, plan->placement);
  for (int i = 0; i < rule.input_count; i++) {
    if (!inputs[i])
      continue;
    plan->in_shape[i] = rule.in[i].shape;
    plan->in_box[i] = shard_box(&rule.in[i].shape, &plan->layouts.in[i], plan->placement->me);
    if (plan->in_dtype[i] != inputs[i]->value.local.dtype ||
        !layout_equal(&plan->layouts.in[i], tensor_layout(inputs[i])))
      plan->converts |= INPUT(i);
  }
  plan->output_count = rule.output_count;
  for (int o = 0; o < rule.output_count; o++) {
    plan->out_dtype[o] = rule.out[o].dtype;
    plan->out_shape[o] = rule.out[o].shape;
    plan->out_box[o] = shard_box(&rule.out[o].shape, &plan->layouts.out[o], plan->placement->me);
    plan->replicated |= rule.out[o].dtype && layout_has(&plan->layouts.out[o], GT_B);
    plan->has_work |= rule.out[o].dtype && shape_count(&plan->out_box[o].shape) > 0;
  }
  return true;
}

static uint64_t pack_sbps(const gt_layout *layout) {
  uint64_t packed = 0;
  for (int axis = 0; axis < GT_MAX_MESH_AXES; axis++)
    packed = packed << 12 | (uint64_t)layout->sbp[axis];
  return packed;
}

static size_t write_key(const op_call *call, tensor *const *inputs, uint64_t *key) {
  const op *definition = call->op;
  uint64_t *next = key;
  *next++ = (uintptr_t)definition | may_route(definition);
  *next++ = (uint64_t)autocast_table_version << 16 | (uint64_t)autocast.dtype[GT_CPU] << 8 |
            autocast.dtype[GT_CUDA];
  *next++ = (uintptr_t)call->preferred.placement;
  *next++ = pack_sbps(&call->preferred);
  for (int i = 0; i < definition->inputs; i++) {
    const tensor *t = inputs[i];
    *next++ = t ? (uintptr_t)t->value.layout.placement : 0;
    if (!t)
      continue;
    *next++ = pack_sbps(tensor_layout(t)) << 16 | (uint64_t)t->value.shape.ndim << 8 |
              (uint64_t)t->value.local.dtype << 1 | t->parameter.is_parameter;
    for (int d = 0; d < t->value.shape.ndim; d++)
      *next++ = (uint64_t)t->value.shape.dims[d];
  }
  if (definition->planned_bytes)
    memcpy(next, call->attributes, definition->planned_bytes);
  return (size_t)(next - key) * sizeof *key + definition->planned_bytes;
}

const op_plan *op_plan_for(const op_call *call, tensor *const *inputs) {
  uint64_t key[MOST_KEY_WORDS];
  size_t key_bytes = write_key(call, inputs, key);
  const op_plan *known = cache_find(&plans, key, key_bytes);
  if (known)
    return known;
  op_plan plan = {0};
  if (!make_plan(call, inputs, &plan))
    return NULL;
  plan.lineage = lineage_of_plan(call, &plan);
  return memcpy(cache_add(&plans, key, key_bytes, sizeof plan), &plan, sizeof plan);
}
