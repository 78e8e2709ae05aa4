#include "engine/autograd/recompute.h"

#include "engine/autograd/region.h"
#include "runtime/options.h"

bool recompute_is_repeating(void) {
  return running_region && running_region->cursor >= 0;
}

static bool run_again(region *r) {
  uint64_t errors = error_count();
  autocast_state outer_autocast = autocast;
  random_streams outer_random = random_state;
  bool outer_recording = gt_set_grad_enabled(true);
  bool outer_routing = gt_set_routing_enabled(r->routing_enabled);
  region *outer_region = running_region;
  gt_scope scope = gt_scope_begin();
  gt_tensor *inputs = checked_calloc((size_t)r->inputs.count, sizeof *inputs);
  for (int i = 0; i < r->inputs.count; i++)
    if (r->inputs.items[i])
      inputs[i] = handle_create(tensor_retain(r->inputs.items[i]));
  autocast = r->autocast;
  random_state = r->random;
  running_region = r;
  r->cursor = r->next_product = 0;
  r->function(inputs, r->options.context);
  r->diverged |= r->cursor != r->nodes.count;
  running_region = outer_region;
  random_state = outer_random;
  autocast = outer_autocast;
  gt_set_routing_enabled(outer_routing);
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
  region_drop_products(r);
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

static bool inputs_check(gt_function function, const gt_tensor *inputs, int count) {
  if (!function || count < 0 || (count > 0 && !inputs))
    return gt_fail("gt_recompute: it needs a function and its inputs");
  for (int i = 0; i < count; i++)
    if (!handle_is_none(inputs[i]) && !handle_use_or_meta("gt_recompute", inputs[i]))
      return false;
  return true;
}

static gt_tensor run_first(region *r, const gt_tensor *inputs, int count) {
  gt_scope scope = gt_scope_begin();
  /* Inside another region, that one's recomputation covers this. */
  if (running_region || !tape_recording)
    return gt_scope_return(scope, r->function(inputs, r->options.context));
  for (int i = 0; i < count; i++) {
    tensor *t = handle_peek(inputs[i]);
    LIST_PUSH(r->inputs, t ? keep_input(t) : NULL);
    LIST_PUSH(r->input_writes, t ? tensor_writes(t) : 0);
  }
  running_region = r;
  gt_tensor result = r->function(inputs, r->options.context);
  running_region = NULL;
  region_end_first_run(r);
  return gt_scope_return(scope, result);
}

gt_tensor gt_recompute_with(gt_function function, const gt_tensor *inputs, int count,
                            const gt_recompute_options *options) {
  gt_recompute_options chosen;
  if (!options_read("gt_recompute", &chosen, sizeof chosen, options))
    return FAILED;
  region *r = checked_calloc(1, sizeof *r);
  *r = (region){.references = 1,
                .function = function,
                .options = chosen,
                .autocast = autocast,
                .random = random_state,
                .routing_enabled = routing_enabled,
                .cursor = -1};
  gt_tensor result = inputs_check(function, inputs, count) ? run_first(r, inputs, count) : FAILED;
  region_release(r);
  return result;
}

gt_tensor gt_recompute(gt_function function, const gt_tensor *inputs, int count, void *context) {
  return gt_recompute_with(function, inputs, count,
                           GT_OPTIONS(gt_recompute_options, .context = context));
}
