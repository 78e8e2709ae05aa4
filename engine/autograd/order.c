/* The nodes of a backward pass, and the order in which they run: by and large the latest first. */
#include "engine/autograd/hook.h"
#include "engine/autograd/pass.h"

/* The hooks of a tied weight must see the gradients of its loans too. */
static void reach_leaf(backward_pass *pass, edge *to) {
  tensor *lender = to->leaf->parameter.lender;
  if (lender && lender->autograd.hooks) {
    tape_release(to->leaf);
    to->leaf = tape_retain(lender);
  }
  leaf_progress *progress = &to->leaf->autograd.progress;
  if (progress->pass != pass->id) {
    if (progress->uses_left > 0)
      LIST_PUSH(pass->outer_leaves, (outer_leaf){to->leaf, *progress});
    *progress = (leaf_progress){.pass = pass->id};
  }
  progress->uses_left++;
}

void pass_reach(backward_pass *pass, edge *to) {
  node *n = to->node;
  if (to->leaf)
    reach_leaf(pass, to);
  if (!n || n->pass == pass->id)
    return;
  pass->overlaps |= n->pass != 0;
  if (n->pass != 0)
    return;
  n->pass = pass->id;
  n->users_left = 0;
  n->references++;
  LIST_PUSH(pass->order, n);
}

void pass_end(backward_pass *pass) {
  for (int i = 0; i < pass->outer_leaves.count; i++)
    pass->outer_leaves.items[i].leaf->autograd.progress = pass->outer_leaves.items[i].progress;
  pass->order.count = pass->outer_leaves.count = 0;
}

static int latest_first(const void *a, const void *b) {
  return (*(node *const *)a)->sequence < (*(node *const *)b)->sequence ? 1 : -1;
}

/* A function of one tensor follows at once an elementwise op that was its last user. Then the
 * gradients of both halves of a gate are pending together, and can share a kernel. */
static void hoist_functions(node **order, int count) {
  static LIST(node *) hoisted;
  hoisted.count = 0;
  for (int next = 0, done = 0; next < count; next++) {
    if (order[next]->users_left >= 0)
      LIST_PUSH(hoisted, order[next]);
    for (; done < hoisted.count; done++) {
      node *user = hoisted.items[done];
      user->users_left = -1;
      for (int i = 0; i < user->op->inputs; i++) {
        node *n = edge_in_use(user, i)->node;
        if (n && --n->users_left == 0 && n->op->inputs == 1 && node_is_elementwise(n) &&
            node_is_elementwise(user) && n->region == user->region)
          LIST_PUSH(hoisted, n);
      }
    }
  }
  memcpy(order, hoisted.items, (size_t)count * sizeof(node *));
}

static bool is_asked_for(const backward_pass *pass, const hook *chain, int output) {
  while (chain && !(chain->pass == pass->id && chain->output == output))
    chain = chain->next;
  return chain != NULL;
}

bool pass_needs(const backward_pass *pass, const edge *to) {
  if (to->leaf) /* which may have been frozen since */
    return pass->is_selective ? is_asked_for(pass, to->leaf->autograd.hooks, 0)
                              : to->leaf->autograd.is_leaf;
  return to->node && (to->node->is_needed || is_asked_for(pass, to->node->hooks, to->output));
}

static void reach_inputs(backward_pass *pass, node *n, unsigned inputs) {
  for (int i = 0; i < n->op->inputs; i++) {
    if (!(inputs & INPUT(i)))
      continue;
    pass_reach(pass, &n->edges[i]);
    if (n->edges[i].node)
      n->edges[i].node->users_left++;
  }
}

static void reach_all_behind(backward_pass *pass, int first) {
  for (int next = first; next < pass->order.count; next++) {
    node *n = pass->order.items[next];
    n->unused_inputs =
        n->op->unused_inputs ? n->op->unused_inputs(n) : postponed_inputs(pass->later, n);
    reach_inputs(pass, n, ~n->unused_inputs);
  }
}

static void reach_weights_now(node *n, void *pass) {
  reach_inputs(pass, n, n->unused_inputs);
  n->unused_inputs = 0;
}

void pass_order(backward_pass *pass) {
  reach_all_behind(pass, 0);
  if (pass->later && pass->later->weights) {
    const int reached = pass->order.count;
    postponed_fit(pass->order.items, reached, reach_weights_now, pass);
    reach_all_behind(pass, reached);
  }
  if (pass->order.count == 0 || pass->overlaps)
    return;
  qsort(pass->order.items, (size_t)pass->order.count, sizeof(node *), latest_first);
  hoist_functions(pass->order.items, pass->order.count);
  for (int next = pass->order.count - 1; next >= 0; next--) {
    node *n = pass->order.items[next];
    n->is_needed = !pass->is_selective;
    for (int i = 0; !n->is_needed && i < n->op->inputs; i++)
      n->is_needed = pass_needs(pass, edge_in_use(n, i));
  }
}
