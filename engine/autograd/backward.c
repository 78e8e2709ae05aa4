/* Running the nodes of a backward pass, and sending their gradients on. */
#include "engine/autograd/gradient.h"
#include "engine/autograd/pass.h"
#include "engine/autograd/recompute.h"
#include "engine/autograd/watch.h"
#include "engine/graph/step_log.h"
#include "engine/parameter/cached_cast.h"
#include "engine/parameter/prefetch.h"
#include "engine/routed.h"

static bool saved_is_usable(node *n) {
  if (n->spent)
    return gt_fail("gt_backward: an earlier backward pass freed what %s saved. Give that pass the "
                   "keep_graph option",
                   n->op->name);
  for (int i = 0; i < MOST_SAVED; i++)
    if (n->saved[i] && tensor_is_stale(n->saved[i]))
      return gt_fail("gt_backward: %s saved %s for its gradient, and that has since been written. "
                     "Write after the backward pass, or into a copy",
                     n->op->name, global_text(&n->saved[i]->value).text);
  return recompute_restore(n);
}

static gt_tensor lend(tensor *t) {
  return t ? handle_create(tensor_retain(t)) : GT_NONE;
}

static gt_tensor saved_input(const node *n, int i) {
  global used;
  const storage *memory = n->saved[i] ? n->saved[i]->value.memory : NULL;
  if (!n->regathered[i] && memory && memory->recipe && memory->twin) {
    used = global_share(&n->saved[i]->value); /* the program has kept the original alive */
    global_rebase(&used, memory->twin);
    return handle_create(tensor_create_view(&used, n->saved[i]));
  }
  if (!n->regathered[i])
    return lend(n->saved[i]);
  if (gather_stored(n->op->name, &n->saved[i]->value, &n->inputs[i].layout, &used) &&
      (used.local.dtype == dtype_held(n->regathered[i]) || global_copy(&used, n->regathered[i])))
    return handle_create(tensor_create_view(&used, n->saved[i]));
  global_release(&used);
  return FAILED;
}

/* Starts the gathers that the nodes after this one will need. */
static void look_ahead(const backward_pass *pass, int position) {
  const int64_t end = min64(pass->order.count, position + 8L * FORESEEN_GATHERS);
  foreseen_gather coming[FORESEEN_GATHERS] = {0};
  int count = 0;
  for (int next = position + 1; next < end && count < FORESEEN_GATHERS; next++) {
    const node *n = pass->order.items[next];
    for (int i = 0; i < n->op->inputs && count < FORESEEN_GATHERS; i++) {
      const tensor *saved = n->regathered[i] ? n->saved[i] : NULL;
      if (saved && saved->value.memory && !tensor_is_stale(saved))
        coming[count++] = (foreseen_gather){&saved->value, &n->inputs[i].layout};
    }
  }
  const int depth = prefetch_depth(coming, count, PREFETCH_DEPTH / 2); /* biases are not saved */
  for (int i = 0; i < depth; i++)
    prefetch(coming[i].stored, coming[i].layout);
}

static bool is_watched(const tensor *leaf) {
  return leaf->autograd.hooks || leaf->autograd.progress.incoming;
}

static tensor_record record_of_leaf(const tensor *leaf) {
  return (tensor_record){leaf->value.shape, leaf->value.local.dtype, true, *tensor_layout(leaf)};
}

static tensor *gradient_so_far(const edge *to) {
  if (to->leaf)
    return is_watched(to->leaf) ? to->leaf->autograd.progress.incoming
                                : *leaf_gradient_so_far(to->leaf);
  return to->node ? to->node->gradients[to->output] : NULL;
}

/* So the gradient of a gather is reduce-scattered, and not first all-reduced. */
static bool is_passed_as_it_is(const node *n, const tensor *gradient) {
  return n->op->passes_gradient &&
         gradient->value.layout.placement == n->inputs[0].layout.placement &&
         dtype_keeps_sums(gradient->value.local.dtype, n->outputs[0].dtype);
}

/* An f32 gradient passes through a parameter's casts and views as it is. It would otherwise be
 * rounded, only to be widened again. */
static gt_dtype gradient_dtype(const node *n, int o) {
  const gt_dtype given = n->gradients[o]->value.local.dtype;
  const tensor_record *output = &n->outputs[o];
  const bool stays = dtype_keeps_sums(given, output->dtype) ||
                     (output->is_parameter && given == dtype_compute(output->dtype));
  return n->op->narrow_gradient && stays ? given : output->dtype;
}

static bool prepare_pass(const backward_pass *whole, int position, op_backward *pass,
                         tensor **offered) {
  node *n = whole->order.items[position];
  bool regathers = false;
  for (int o = 0; o < MOST_OUTPUTS; o++) {
    pass->out[o] = lend(n->saved[MOST_INPUTS + o]);
    if (!n->gradients[o])
      continue;
    if (!is_passed_as_it_is(n, n->gradients[o]) &&
        !gradient_settle(&n->gradients[o], &n->outputs[o], gradient_dtype(n, o), n->op->name))
      return false;
    pass->dout[o] = handle_create(n->gradients[o]);
    n->gradients[o] = NULL;
  }
  pass->dout_addend = n->addend ? handle_create(n->addend) : GT_NONE;
  n->addend = NULL;
  if (node_is_postponed(n) && !postpone_inputs(whole->later, n, handle_peek(pass->dout[0])))
    return false;
  for (int i = 0; i < n->op->inputs; i++) {
    const edge *to = edge_in_use(n, i);
    pass->in[i] = saved_input(n, i);
    regathers |= n->regathered[i] != GT_DTYPE_DEFAULT;
    pass->needs[i] = pass_needs(whole, to);
    if (to->leaf && !whole->is_selective && !step_note_gradient("gt_backward", to->leaf, true))
      return false;
    tensor *so_far = pass->needs[i] ? gradient_so_far(to) : NULL;
    if (so_far && gradient_is_overwritable(so_far, n->inputs[i].dtype))
      offered[i] = so_far;
    pass->existing[i] = lend(offered[i]);
  }
  if (regathers)
    look_ahead(whole, position);
  return true;
}

/* Gives a reference to each gradient that has still to be added where it belongs. */
static bool take_results(const node *n, const op_backward *pass, tensor *const *offered,
                         tensor **results) {
  for (int i = 0; i < n->op->inputs; i++) {
    if (!pass->needs[i] || handle_is_none(pass->din[i]))
      continue;
    tensor *t = handle_resolve(n->op->name, pass->din[i]);
    if (!t)
      return false;
    if (!shape_equal(&t->value.shape, &n->inputs[i].shape) || !dtype_is_float(t->value.local.dtype))
      return gt_fail("%s: the gradient of input %d must be a float tensor of shape %s, not %s",
                     n->op->name, i + 1, shape_text(&n->inputs[i].shape).text,
                     global_text(&t->value).text);
    if (t != offered[i])
      results[i] = tensor_retain(t);
  }
  return true;
}

static bool is_settled(const tensor *gradient, const tensor_record *owner) {
  return gradient && gradient->value.local.dtype == owner->dtype &&
         layout_equal(&gradient->value.layout, &owner->layout);
}

static bool leaves_sum_to_op(const edge *to, const tensor *term) {
  const node *n = to->node;
  return n && n->op->adds_gradients && to->output == 0 && !n->addend &&
         is_settled(n->gradients[0], &n->outputs[0]) && is_settled(term, &n->outputs[0]);
}

static bool deliver(const edge *to, tensor *gradient, const char *op_name) {
  if (leaves_sum_to_op(to, gradient)) {
    to->node->addend = gradient;
    return true;
  }
  if (to->leaf && is_watched(to->leaf)) {
    const tensor_record owner = record_of_leaf(to->leaf);
    return gradient_add(&to->leaf->autograd.progress.incoming, gradient, &owner, op_name);
  }
  if (to->leaf)
    return leaf_add_gradient(to->leaf, gradient, op_name);
  tensor **sum = &to->node->gradients[to->output];
  const tensor_record owner = to->node->outputs[to->output];
  if (!gradient_add(sum, gradient, &owner, op_name))
    return false;
  recipe *pending = (*sum)->value.memory->recipe;
  if (pending) {
    pending->is_awaited = true;
    pending->is_measured = to->node->op->measures_gradient;
  }
  return true;
}

static bool run_hooks(node *n) {
  tensor *addend = n->addend;
  n->addend = NULL;
  bool done = !addend || gradient_add(&n->gradients[0], addend, &n->outputs[0], n->op->name);
  for (int o = 0; done && o < MOST_OUTPUTS; o++)
    done = !n->gradients[o] || hooks_run(&n->hooks, o, &n->gradients[o], &n->outputs[o]);
  return done;
}

static void let_go(node *n) {
  node_drop_saved(n);
  for (int i = 0; n->unused_inputs >> i; i++) {
    if (n->unused_inputs & INPUT(i)) {
      node_release(n->edges[i].node);
      n->edges[i].node = NULL;
    }
  }
}

static bool run_node(const backward_pass *whole, int position) {
  node *n = whole->order.items[position];
  bool reached = false;
  for (int o = 0; o < MOST_OUTPUTS; o++)
    reached |= n->gradients[o] != NULL;
  if (reached && n->hooks && !run_hooks(n))
    return false;
  if (!reached || !n->is_needed)
    return true;
  if (!saved_is_usable(n))
    return false;
  uint64_t errors = error_count();
  op_backward pass = {.op = n->op, .attributes = n->attributes, .input = n->inputs};
  tensor *offered[MOST_INPUTS] = {0};
  tensor *results[MOST_INPUTS] = {0};
  gt_scope scope = gt_scope_begin();
  if (prepare_pass(whole, position, &pass, offered)) {
    if (n->op->frees_inputs && !whole->keep_graph)
      node_drop_saved(n);
    (was_routed(&pass) ? routed_backward : n->op->backward)(&pass);
  }
  bool done = error_count() == errors && take_results(n, &pass, offered, results);
  gt_scope_end(scope);
  if (!whole->keep_graph)
    let_go(n);
  for (int i = 0; i < n->op->inputs; i++) {
    if (results[i] && done)
      done = deliver(&n->edges[i], results[i], n->op->name);
    else
      tensor_release(results[i]);
  }
  return done;
}

/* Counts a use as over. After the last, the hooks see the sum of what this pass has sent. */
static bool pass_leaf(const backward_pass *pass, tensor *leaf, bool done) {
  if (!leaf || --leaf->autograd.progress.uses_left > 0)
    return done;
  tensor *sum = leaf->autograd.progress.incoming;
  leaf->autograd.progress.incoming = NULL;
  if (sum && done) {
    const tensor_record owner = record_of_leaf(leaf);
    done = hooks_run(&leaf->autograd.hooks, 0, &sum, &owner);
  }
  if (!done || pass->is_selective) {
    tensor_release(sum);
    return done;
  }
  if (pass->later && pass->later->is_final && leaf->parameter.is_parameter)
    postpone_reduction(pass->later, leaf);
  return (!sum || leaf_add_gradient(leaf, sum, "hook")) &&
         leaf_reduce_gradient(leaf, pass->is_final);
}

/* After a failure the remaining nodes are still passed, to leave nothing half counted. */
bool pass_run(backward_pass *pass, const edge *roots, tensor **seeds, int count) {
  bool done = !pass->overlaps;
  for (int i = 0; i < count; i++) {
    if (done && seeds[i] && pass_needs(pass, &roots[i])) {
      done = deliver(&roots[i], seeds[i], "backward");
      seeds[i] = NULL;
    }
    done = pass_leaf(pass, roots[i].leaf, done);
  }
  for (int next = 0; next < pass->order.count; next++) {
    node *n = pass->order.items[next];
    done = done && run_node(pass, next);
    for (int i = 0; i < n->op->inputs; i++)
      done = pass_leaf(pass, edge_in_use(n, i)->leaf, done);
    for (int o = 0; o < MOST_OUTPUTS; o++) {
      tensor_release(n->gradients[o]);
      n->gradients[o] = NULL;
    }
    tensor_release(n->addend);
    n->addend = NULL;
    n->pass = 0;
    node_release(n);
  }
  return reductions_finish() && done;
}
