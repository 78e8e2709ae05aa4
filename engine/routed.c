#include "engine/routed.h"

#include "autocast/autocast.h"
#include "engine/autograd/tape.h"
#include "engine/lineage.h"
#include "engine/summary.h"
#include "runtime/error.h"
#include "runtime/settings.h"
#include "sbp/routing.h"

#include <stdlib.h>

/* What the gradient needs. It is the context of an empty tensor's storage, so the tape and
 * recomputation keep it and let it go as they do any saved value. */
typedef struct journey {
  row_routing routing;
  tensor *kept[MOST_KEPT];
} journey;

static void end_journey(void *context) {
  journey *j = context;
  routing_destroy(&j->routing);
  for (int i = 0; i < MOST_KEPT; i++)
    tensor_release(j->kept[i]);
  free(j);
}

static tensor *holder_of(journey *j) {
  const gt_shape empty = GT_SHAPE(0);
  return tensor_create(&(global){.shape = empty,
                                 .layout = GT_LOCAL(GT_CPU),
                                 .local = array_dense(NULL, GT_U8, GT_CPU, &empty),
                                 .memory = storage_borrow(GT_CPU, NULL, end_journey, j)});
}

static gt_tensor part_of(const global *value) {
  global part = global_share(value);
  part.shape = part.local.shape;
  part.layout = GT_LOCAL(part.local.device);
  part.lineage = 0;
  return handle_create(tensor_create(&part));
}

static gt_tensor part_of_handle(gt_tensor handle) {
  const tensor *t = handle_peek(handle);
  return t ? part_of(&t->value) : handle;
}

/* The global tensor of which a local one has this rank's elements. */
static tensor *whole_of(const char *name, gt_tensor part, const gt_shape *shape, gt_dtype dtype,
                        const gt_layout *layout) {
  global value;
  if (layout->placement->me < 0)
    return global_create(&value, shape, dtype, layout) ? tensor_create(&value) : NULL;
  const tensor *t = handle_use(name, part);
  if (!t)
    return NULL;
  value = global_share(&t->value);
  if (!(value.local.dtype == dtype ? global_make_dense(&value) : global_copy(&value, dtype))) {
    global_release(&value);
    return NULL;
  }
  value.shape = *shape;
  value.layout = *layout;
  const box own = global_box(&value);
  value.local = array_dense(value.local.data, dtype, value.local.device, &own.shape);
  return tensor_create(&value);
}

static gt_tensor route(const routed_call *call, gt_tensor rows, bool back, int64_t count,
                       const char *name) {
  const tensor *t = handle_use(call->routing->op, rows);
  if (!t)
    return FAILED;
  global value = global_share(&t->value);
  if (back ? global_route_back(&value, call->routing, count, name)
           : global_route(&value, call->routing, name))
    return handle_create(tensor_create(&value));
  global_release(&value);
  return FAILED;
}

gt_tensor route_rows(const routed_call *call, gt_tensor rows, const char *name) {
  return route(call, rows, false, 0, name);
}

gt_tensor route_rows_back(const routed_call *call, gt_tensor rows, int64_t count,
                          const char *name) {
  return route(call, rows, true, count, name);
}

/* Results that are `replicated` over several ranks must have the same bits on each. */
static bool compute_locally(void (*function)(routed_call *), routed_call *call, bool replicated) {
  const uint64_t errors = error_count();
  const autocast_state outer_autocast = autocast;
  const bool outer_recording = tape_recording;
  const bool outer_deterministic = settings.deterministic;
  autocast = (autocast_state){0};
  tape_recording = false;
  settings.deterministic |= replicated;
  call->keys = part_of(&call->routing->arrived);
  function(call);
  settings.deterministic = outer_deterministic;
  tape_recording = outer_recording;
  autocast = outer_autocast;
  return error_count() == errors;
}

bool routed_run(const op_call *call, const op_plan *plan, const global *const *inputs,
                bool is_recorded, tensor **outputs) {
  const op *definition = call->op;
  const routed_form *form = definition->routed;
  journey *j = checked_calloc(1, sizeof *j);
  summary_assume_balance();
  outputs[ROUTING_OUTPUT] = holder_of(j);
  if (!routing_plan(&j->routing, definition->name, inputs[form->keys], inputs[form->owner],
                    plan->layouts.routed_axes))
    return false;
  for (int i = 0; i < definition->inputs; i++)
    if (inputs[i])
      lineage_add(&j->routing.about, inputs[i]->lineage);
  const gt_scope scope = gt_scope_begin();
  routed_call local = {
      .attributes = call->attributes, .routing = &j->routing, .is_recorded = is_recorded};
  for (int i = 0; i < definition->inputs; i++)
    local.in[i] = inputs[i] ? part_of(inputs[i]) : GT_NONE;
  if (plan->placement->me < 0 || compute_locally(form->forward, &local, plan->replicated))
    outputs[0] = whole_of(definition->name, local.out, &plan->out_shape[0], plan->out_dtype[0],
                          &plan->layouts.out[0]);
  for (int i = 0; i < MOST_KEPT; i++) {
    tensor *kept = handle_peek(local.kept[i]);
    j->kept[i] = kept ? tensor_retain(kept) : NULL;
  }
  gt_scope_end(scope);
  return outputs[0] != NULL;
}

/* Where an input is whole and another is not, the ranks have different terms of its gradient. */
static gt_layout layout_of_gradient(const op_backward *pass, int input) {
  gt_layout layout = pass->input[input].layout;
  for (int axis = 0; axis < placement_axes(layout.placement); axis++) {
    bool differs = false;
    for (int i = 0; i < pass->op->inputs; i++)
      differs |= pass->input[i].dtype && pass->input[i].layout.sbp[axis] != GT_B;
    if (!sbp_is_split(layout.sbp[axis]))
      layout.sbp[axis] = layout.sbp[axis] == GT_B && differs ? GT_P : GT_B;
  }
  return layout;
}

static void hand_gradient_on(op_backward *pass, const routed_call *local, int i, uint64_t lineage) {
  const tensor_record *input = &pass->input[i];
  const gt_layout layout = layout_of_gradient(pass, i);
  const tensor *part = handle_peek(local->din[i]);
  const bool was_added = part && part == handle_peek(local->existing[i]);
  tensor *whole = was_added ? tensor_retain(handle_peek(pass->existing[i]))
                            : whole_of(pass->op->name, local->din[i], &input->shape,
                                       pass->op->routed->gradient_dtype(pass, i), &layout);
  if (whole)
    whole->value.lineage += hash_mix(lineage, (uint64_t)i);
  pass->din[i] = handle_create(whole);
}

void routed_backward(op_backward *pass) {
  const journey *j = handle_peek(pass->out[ROUTING_OUTPUT])->value.memory->context;
  row_routing routes = j->routing;
  lineage_add(&routes.about, handle_peek(pass->dout[0])->value.lineage);
  if (!routing_is_permitted(&routes))
    return;
  routed_call local = {.attributes = pass->attributes,
                       .routing = &routes,
                       .dout = part_of_handle(pass->dout[0]),
                       .needs = pass->needs};
  bool replicated = false;
  for (int i = 0; i < pass->op->inputs; i++) {
    const tensor_record *input = &pass->input[i];
    if (!input->dtype)
      continue;
    const gt_layout layout = layout_of_gradient(pass, i);
    tensor *existing = handle_peek(pass->existing[i]);
    if (existing && layout_equal(&existing->value.layout, &layout) &&
        global_claim(&existing->value))
      local.existing[i] = part_of(&existing->value);
    local.in[i] = part_of_handle(pass->in[i]);
    local.in_shape[i] = shard_box(&input->shape, &layout, layout.placement->me).shape;
    replicated |= layout_has(&layout, GT_B);
  }
  for (int i = 0; i < MOST_KEPT; i++)
    local.kept[i] = j->kept[i] ? handle_create(tensor_retain(j->kept[i])) : GT_NONE;
  if (global_is_held(&routes.about) &&
      !compute_locally(pass->op->routed->backward, &local, replicated))
    return;
  for (int i = 0; i < pass->op->inputs; i++)
    if (pass->needs[i])
      hand_gradient_on(pass, &local, i, routes.about.lineage);
}
