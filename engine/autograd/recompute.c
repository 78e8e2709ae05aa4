#include "engine/autograd/recompute.h"

#include "engine/autograd/region.h"

bool recompute_is_repeating(void) {
  return running_region && running_region->cursor >= 0;
}

static bool run_again(region *r) {
  uint64_t errors = error_count();
  autocast_state outer_autocast = autocast;
  random_streams outer_random = random_state;
  bool outer_recording = gt_set_grad_enabled(true);
  region *outer_region = running_region;
  gt_scope scope = gt_scope_begin();
  gt_tensor *inputs = checked_calloc((size_t)r->inputs.count, sizeof *inputs);
  for (int i = 0; i < r->inputs.count; i++)
    if (r->inputs.items[i])
      inputs[i] = handle_create(tensor_retain(r->inputs.items[i]));
  autocast = r->autocast;
  random_state = r->random;
  running_region = r;
  r->cursor = 0;
  r->function(inputs, r->context);
  r->diverged |= r->cursor != r->nodes.count;
  running_region = outer_region;
  random_state = outer_random;
  autocast = outer_autocast;
  gt_set_grad_enabled(outer_recording);
  gt_scope_end(scope);
  free(inputs);
  return error_count() == errors;
}

bool recompute_restore(node *n) {
  region *r = n->region;
  if (!r || r->restored)
    return true;
  for (int i = 0; i < r->inputs.count; i++)
    if (r->inputs.items[i] && tensor_writes(r->inputs.items[i]) != r->input_writes.items[i])
      return gt_fail("gt_recompute: input %d was written between the forward and backward passes",
                     i + 1);
  if (!run_again(r))
    return false;
  r->restored = !r->diverged;
  return r->restored ||
         gt_fail("gt_recompute: the function made different calls when the backward pass ran it");
}

/* A later write could give the input itself a node that refers back to the region, so the region
 * keeps a view with no history. A parameter's cast and layouts cannot be had through a view. */
static tensor *keep_input(tensor *t) {
  if (t->parameter.is_parameter && !t->version.is_view && !t->autograd.node)
    return tape_retain(t);
  global value = global_share(&t->value);
  tensor *view = tensor_create_view(&value, t);
  view->autograd.is_leaf = tensor_requires_grad(t);
  view->autograd.tape_references = 1;
  return view;
}

gt_tensor gt_recompute(gt_function function, const gt_tensor *inputs, int count, void *context) {
  if (!function || count < 0 || (count > 0 && !inputs)) {
    gt_fail("gt_recompute: it needs a function and its inputs");
    return FAILED;
  }
  for (int i = 0; i < count; i++)
    if (!handle_is_none(inputs[i]) && !handle_use("gt_recompute", inputs[i]))
      return FAILED;
  gt_scope scope = gt_scope_begin();
  /* Inside another region, that one's recomputation covers this. */
  if (running_region || !tape_recording)
    return gt_scope_return(scope, function(inputs, context));
  region *r = checked_calloc(1, sizeof *r);
  *r = (region){.references = 1,
                .function = function,
                .context = context,
                .autocast = autocast,
                .random = random_state,
                .cursor = -1};
  for (int i = 0; i < count; i++) {
    tensor *t = handle_peek(inputs[i]);
    LIST_PUSH(r->inputs, t ? keep_input(t) : NULL);
    LIST_PUSH(r->input_writes, t ? tensor_writes(t) : 0);
  }
  running_region = r;
  gt_tensor result = function(inputs, context);
  running_region = NULL;
  region_release(r);
  return gt_scope_return(scope, result);
}
