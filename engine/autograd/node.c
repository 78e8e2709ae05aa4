#include "engine/autograd/node.h"

#include "engine/autograd/hook.h"
#include "engine/autograd/region.h"
#include "runtime/recycler.h"

static recycler nodes = {.record_bytes = sizeof(node)};
static uint64_t next_sequence;

node *node_create(const op *definition) {
  node *n = recycler_take(&nodes);
  n->op = definition;
  n->references = 1;
  n->sequence = next_sequence++;
  return n;
}

tensor *tape_retain(tensor *t) {
  t->autograd.tape_references++;
  return tensor_retain(t);
}

void tape_release(tensor *t) {
  if (t)
    t->autograd.tape_references--;
  tensor_release(t);
}

/* Where the memory has a pending twin, the tape keeps that, so that the memory can be freed. */
void saved_set(tensor *saved, const global *value) {
  global *own = &saved->value;
  if (own->memory)
    own->memory->saved--;
  global_release(own);
  if (!value)
    return;
  *own = global_share(value);
  if (own->memory->twin && own->memory->twin->recipe)
    global_rebase(own, own->memory->twin);
  own->memory->saved++;
}

bool node_has_saved(const node *n) {
  for (int i = 0; i < MOST_SAVED; i++)
    if (n->saved[i])
      return true;
  return false;
}

void node_drop_saved(node *n) {
  for (int i = 0; i < MOST_SAVED; i++) {
    n->spent |= n->saved[i] != NULL;
    if (n->saved[i] && n->saved[i]->value.memory)
      n->saved[i]->value.memory->saved--;
    tensor_release(n->saved[i]);
    n->saved[i] = NULL;
  }
  region_forget_node(n);
}

void tensor_move_keeper(tensor *t) {
  autograd_state *state = &t->autograd;
  if (!state->retains_gradient || !state->node)
    return;
  hook_remove(state->keeper);
  hook_add(&state->node->hooks,
           (hook){.output = state->output, .sum = &state->gradient, .reference = &state->keeper});
}

/* A list, not recursion, since a chain of nodes may be very long. */
void node_release(node *n) {
  if (!n || --n->references > 0)
    return;
  for (node *dying = n; dying;) {
    node *old = dying;
    dying = old->next_dying;
    node_drop_saved(old);
    if (old->hooks)
      hooks_remove_all(&old->hooks);
    for (int i = 0; i < old->op->inputs; i++) {
      node *source = old->edges[i].node;
      tape_release(old->edges[i].leaf);
      if (source && --source->references == 0) {
        source->next_dying = dying;
        dying = source;
      }
    }
    recycler_give(&nodes, old);
  }
}
