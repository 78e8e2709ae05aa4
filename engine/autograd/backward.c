/* The backward pass: the nodes that the root depends on, latest first. */
#include "autocast/autocast.h"
#include "engine/autograd/gradient.h"
#include "engine/autograd/recompute.h"
#include "engine/graph/step_log.h"
#include "engine/launch.h"
#include "engine/parameter/prefetch.h"
#include "gestalt/autograd.h"
#include "runtime/list.h"
#include "runtime/options.h"

typedef LIST(node *) node_list;
static node_list order;
static uint64_t passes;

static int latest_first(const void *a, const void *b) {
  return (*(node *const *)a)->sequence < (*(node *const *)b)->sequence ? 1 : -1;
}

static void visit(node *n) {
  if (!n || n->visited == passes)
    return;
  n->visited = passes;
  n->users_left = 0;
  n->references++;
  LIST_PUSH(order, n);
}

static bool is_elementwise(const node *n) {
  return n->op->describe && n->op->keeps_order;
}

/* A function of one tensor follows at once an elementwise op that was its last user. Then the
 * gradients of both halves of a gate are pending together, and can share a kernel. */
static void hoist_functions(void) {
  static node_list hoisted;
  hoisted.count = 0;
  for (int next = 0, done = 0; next < order.count; next++) {
    if (order.items[next]->users_left >= 0)
      LIST_PUSH(hoisted, order.items[next]);
    for (; done < hoisted.count; done++) {
      node *user = hoisted.items[done];
      user->users_left = -1;
      for (int i = 0; i < user->op->inputs; i++) {
        node *n = user->edges[i].node;
        if (n && --n->users_left == 0 && n->op->inputs == 1 && is_elementwise(n) &&
            is_elementwise(user) && n->region == user->region)
          LIST_PUSH(hoisted, n);
      }
    }
  }
  if (order.count > 0)
    memcpy(order.items, hoisted.items, (size_t)order.count * sizeof(node *));
}

static void gather_nodes(node *root) {
  passes++;
  visit(root);
  for (int next = 0; next < order.count; next++) {
    const node *n = order.items[next];
    for (int i = 0; i < n->op->inputs; i++) {
      visit(n->edges[i].node);
      if (n->edges[i].node)
        n->edges[i].node->users_left++;
      if (n->edges[i].leaf)
        n->edges[i].leaf->autograd.uses_left++;
    }
  }
  if (order.count > 1)
    qsort(order.items, (size_t)order.count, sizeof(node *), latest_first);
  hoist_functions();
}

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
      (used.local.dtype == n->regathered[i] || global_copy(&used, n->regathered[i])))
    return handle_create(tensor_create_view(&used, n->saved[i]));
  global_release(&used);
  return FAILED;
}

/* Starts the gathers that the nodes after this one will need. */
static void look_ahead(int position) {
  const int farthest = 32;
  int started = 0;
  for (int next = position + 1; next < min64(order.count, position + farthest); next++) {
    const node *n = order.items[next];
    for (int i = 0; i < n->op->inputs; i++) {
      const tensor *saved = n->regathered[i] ? n->saved[i] : NULL;
      if (!saved || !saved->value.memory || tensor_is_stale(saved))
        continue;
      prefetch(&saved->value, &n->inputs[i].layout);
      if (++started == PREFETCH_DEPTH / 2) /* biases are not saved */
        return;
    }
  }
}

static tensor *gradient_so_far(const edge *to) {
  if (to->leaf)
    return *leaf_gradient_so_far(to->leaf);
  return to->node ? to->node->gradients[to->output] : NULL;
}

static bool prepare_pass(int position, op_backward *pass, tensor **offered) {
  node *n = order.items[position];
  bool regathers = false;
  for (int o = 0; o < MOST_OUTPUTS; o++) {
    pass->out[o] = lend(n->saved[MOST_INPUTS + o]);
    if (!n->gradients[o])
      continue;
    gt_dtype given = n->gradients[o]->value.local.dtype;
    gt_dtype wanted = n->outputs[o].dtype;
    if (!gradient_settle(&n->gradients[o], &n->outputs[o],
                         n->op->narrow_gradient && dtype_keeps_sums(given, wanted) ? given : wanted,
                         n->op->name))
      return false;
    pass->dout[o] = handle_create(n->gradients[o]);
    n->gradients[o] = NULL;
  }
  pass->dout_addend = n->addend ? handle_create(n->addend) : GT_NONE;
  n->addend = NULL;
  for (int i = 0; i < n->op->inputs; i++) {
    tensor *leaf = n->edges[i].leaf;
    pass->in[i] = saved_input(n, i);
    regathers |= n->regathered[i] != GT_DTYPE_DEFAULT;
    pass->needs[i] = leaf ? leaf->autograd.is_leaf : n->edges[i].node != NULL; /* or frozen since */
    if (leaf && !step_note_gradient("gt_backward", leaf, true))
      return false;
    tensor *so_far = gradient_so_far(&n->edges[i]);
    if (so_far && gradient_is_overwritable(so_far, n->inputs[i].dtype))
      offered[i] = so_far;
    pass->existing[i] = lend(offered[i]);
  }
  if (regathers)
    look_ahead(position);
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
  if (to->leaf)
    return leaf_add_gradient(to->leaf, gradient, op_name);
  tensor **sum = &to->node->gradients[to->output];
  if (!gradient_add(sum, gradient, &to->node->outputs[to->output], op_name))
    return false;
  recipe *pending = (*sum)->value.memory->recipe;
  if (pending)
    pending->is_awaited = true;
  return true;
}

static bool run_node(int position, bool keep_graph) {
  node *n = order.items[position];
  bool reached = false;
  for (int o = 0; o < MOST_OUTPUTS; o++)
    reached |= n->gradients[o] != NULL;
  if (!reached)
    return true;
  if (!saved_is_usable(n))
    return false;
  uint64_t errors = error_count();
  op_backward pass = {.op = n->op, .attributes = n->attributes, .input = n->inputs};
  tensor *offered[MOST_INPUTS] = {0};
  tensor *results[MOST_INPUTS] = {0};
  gt_scope scope = gt_scope_begin();
  if (prepare_pass(position, &pass, offered))
    n->op->backward(&pass);
  bool done = error_count() == errors && take_results(n, &pass, offered, results);
  gt_scope_end(scope);
  if (!keep_graph)
    node_drop_saved(n);
  for (int i = 0; i < n->op->inputs; i++) {
    if (results[i] && done)
      done = deliver(&n->edges[i], results[i], n->op->name);
    else
      tensor_release(results[i]);
  }
  return done;
}

/* After a failure the remaining nodes are still passed, to leave nothing half counted. */
static bool run_nodes(const gt_backward_options *options, bool done) {
  for (int next = 0; next < order.count; next++) {
    node *n = order.items[next];
    done = done && run_node(next, options->keep_graph);
    for (int i = 0; i < n->op->inputs; i++) {
      tensor *leaf = n->edges[i].leaf;
      if (leaf && --leaf->autograd.uses_left == 0)
        done = done && leaf_reduce_gradient(leaf, !options->more_follow);
    }
    for (int o = 0; o < MOST_OUTPUTS; o++) {
      tensor_release(n->gradients[o]);
      n->gradients[o] = NULL;
    }
    tensor_release(n->addend);
    n->addend = NULL;
    node_release(n);
  }
  order.count = 0;
  return reductions_finish() && done;
}

static tensor *seed_gradient(const tensor *root, gt_tensor given) {
  const global *value = &root->value;
  global seed;
  if (!handle_is_none(given)) {
    const tensor *t = handle_use("gt_backward", given);
    if (!t)
      return NULL;
    if (!shape_equal(&t->value.shape, &value->shape) || !dtype_is_float(t->value.local.dtype) ||
        t->value.layout.placement != value->layout.placement) {
      gt_fail("gt_backward: the gradient must be a float tensor of shape %s on %s, not %s on %s",
              shape_text(&value->shape).text, placement_text(value->layout.placement).text,
              global_text(&t->value).text, placement_text(t->value.layout.placement).text);
      return NULL;
    }
    seed = global_share(&t->value);
    return tensor_create(&seed);
  }
  if (shape_count(&value->shape) != 1) {
    gt_fail("gt_backward: %s is not a single element. Reduce it, or give the gradient option",
            global_text(value).text);
    return NULL;
  }
  gt_layout layout = gradient_layout(&value->layout);
  if (!global_create(&seed, &value->shape, value->local.dtype, &layout))
    return NULL;
  launch_fill("backward", &seed.local, 1);
  return tensor_create(&seed);
}

bool gt_backward_with(gt_tensor t, const gt_backward_options *options) {
  gt_backward_options chosen;
  tensor *root = handle_resolve("gt_backward", t);
  if (root && (root->version.is_view || global_is_meta(&root->value)))
    root = handle_use("gt_backward", t);
  if (!root || !options_read("gt_backward", &chosen, sizeof chosen, options))
    return false;
  if (backward_under_way)
    return gt_fail("gt_backward: a gradient or a recomputed function cannot start another pass");
  if (!tensor_requires_grad(root))
    return gt_fail("gt_backward: %s depends on no leaf that needs a gradient. Were gradients off?",
                   global_text(&root->value).text);
  tensor *seed = seed_gradient(root, chosen.gradient);
  if (!seed)
    return false;
  autocast_state outer_autocast = autocast;
  bool outer_recording = gt_set_grad_enabled(false);
  autocast = (autocast_state){0};
  backward_under_way = true;
  gather_nodes(root->autograd.node);
  bool done = deliver(
      &(edge){root->autograd.node, root->autograd.output, root->autograd.node ? NULL : root}, seed,
      "backward");
  done = run_nodes(&chosen, done);
  backward_under_way = false;
  autocast = outer_autocast;
  gt_set_grad_enabled(outer_recording);
  return done;
}

bool gt_backward(gt_tensor t) {
  return gt_backward_with(t, NULL);
}
