#include "engine/recompute.h"

#include "autocast/autocast.h"
#include "engine/random.h"
#include "gestalt/autograd.h"
#include "runtime/list.h"

typedef struct region {
  int references; /* one from each of its nodes, and one while it runs */
  gt_function function;
  void *context;
  LIST(tensor *) inputs;
  LIST(uint64_t) input_writes;
  LIST(node *) nodes; /* NULL where one has gone */
  autocast_state autocast;
  random_streams random;
  bool restored, diverged;
  int cursor; /* while it runs again, the next node to restore; otherwise -1 */
} region;

static region *running;

static void region_release(region *r) {
  if (--r->references > 0)
    return;
  for (int i = 0; i < r->inputs.count; i++)
    tape_release(r->inputs.items[i]);
  free(r->inputs.items);
  free(r->input_writes.items);
  free(r->nodes.items);
  free(r);
}

static bool saves_something(const node *n) {
  for (int i = 0; i < MOST_SAVED; i++)
    if (n->saved[i])
      return true;
  return false;
}

static void restore_from(region *r, const node *fresh) {
  r->diverged |= r->cursor >= r->nodes.count;
  node *old = r->diverged ? NULL : r->nodes.items[r->cursor++];
  for (int i = 0; old && i < MOST_SAVED; i++) {
    tensor *empty = old->saved[i];
    const tensor *full = fresh->saved[i];
    if (!empty)
      continue;
    if (old->op != fresh->op || !full || !shape_equal(&empty->value.shape, &full->value.shape) ||
        empty->value.local.dtype != full->value.local.dtype) {
      r->diverged = true;
      return;
    }
    global_release(&empty->value);
    empty->value = global_share(&full->value);
  }
}

bool recompute_is_repeating(void) {
  return running && running->cursor >= 0;
}

void recompute_note_node(node *n) {
  if (!running || !saves_something(n))
    return;
  if (running->cursor >= 0) {
    restore_from(running, n);
    return;
  }
  n->region = running;
  n->region_slot = running->nodes.count;
  running->references++;
  LIST_PUSH(running->nodes, n);
  for (int i = 0; i < MOST_SAVED; i++)
    if (n->saved[i])
      global_release(&n->saved[i]->value);
}

void recompute_forget_node(node *n) {
  region *r = n->region;
  if (!r)
    return;
  n->region = NULL;
  r->nodes.items[n->region_slot] = NULL;
  region_release(r);
}

static bool run_again(region *r) {
  uint64_t errors = error_count();
  autocast_state outer_autocast = autocast;
  random_streams outer_random = random_state;
  bool outer_recording = gt_set_grad_enabled(true);
  region *outer_region = running;
  gt_scope scope = gt_scope_begin();
  gt_tensor *inputs = checked_calloc((size_t)r->inputs.count, sizeof *inputs);
  for (int i = 0; i < r->inputs.count; i++)
    if (r->inputs.items[i])
      inputs[i] = handle_create(tensor_retain(r->inputs.items[i]));
  autocast = r->autocast;
  random_state = r->random;
  running = r;
  r->cursor = 0;
  r->function(inputs, r->context);
  r->diverged |= r->cursor != r->nodes.count;
  running = outer_region;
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
    if (r->inputs.items[i] && r->inputs.items[i]->writes->value != r->input_writes.items[i])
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
  if (t->is_parameter && !t->is_view && !t->node)
    return tape_retain(t);
  global value = global_share(&t->value);
  tensor *view = tensor_create_view(&value, t);
  view->is_leaf = tensor_requires_grad(t);
  view->tape_references = 1;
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
  if (running || !tape_recording)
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
    LIST_PUSH(r->input_writes, t ? t->writes->value : 0);
  }
  running = r;
  gt_tensor result = function(inputs, context);
  running = NULL;
  region_release(r);
  return gt_scope_return(scope, result);
}
