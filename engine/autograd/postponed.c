#include "engine/autograd/postponed.h"

#include "fusion/fusion.h"

static bool is_trained(const node *n, int i) {
  return i < n->op->inputs && n->inputs[i].is_parameter && (n->edges[i].leaf || n->edges[i].node);
}

/* A bias goes with its weight. A recomputed product keeps both, since what it would hold on to is
 * what recomputation is there to free. So does a local one, whose size the ranks do not agree on.
 */
unsigned postponed_inputs(const postponed *later, const node *n) {
  if (!later || !later->weights || !n->op->is_costly || !n->op->bilinear || n->region ||
      n->outputs->layout.placement->local)
    return 0;
  if (is_trained(n, 1))
    return INPUT(1) | (is_trained(n, 2) ? INPUT(2) : 0);
  return is_trained(n, 0) ? INPUT(0) : 0;
}

/* A recipe would keep its own inputs, which the first part is about to be done with. */
static bool settle(const tensor *saved) {
  storage *memory = saved ? saved->value.memory : NULL;
  return !memory || memory->twin || storage_compute(memory);
}

/* Each half is the node that the tape would have recorded, had the other's inputs been frozen. */
bool postpone_inputs(postponed *later, node *n, tensor *gradient) {
  const unsigned moved = n->unused_inputs;
  const int other = kept_factor(n);
  node *half = node_create(n->op);
  half->sequence = n->sequence;
  memcpy(half->inputs, n->inputs, sizeof n->inputs);
  memcpy(half->outputs, n->outputs, sizeof n->outputs);
  memcpy(half->attributes, n->attributes, n->op->attribute_bytes);
  for (int i = 0; i < n->op->inputs; i++) {
    if (moved & INPUT(i)) {
      half->edges[i] = n->edges[i];
      n->edges[i] = (edge){0};
    }
    if (n->op->no_gradient & INPUT(i) && n->saved[i]) { /* either half may need a constant */
      half->saved[i] = tensor_retain(n->saved[i]);
      half->saved[i]->value.memory->saved++;
    }
  }
  half->saved[other] = n->saved[other];
  half->regathered[other] = n->regathered[other];
  n->saved[other] = NULL;
  n->regathered[other] = GT_DTYPE_DEFAULT;
  for (int i = 2; i < n->op->inputs; i++) { /* both halves need any other input that was saved */
    if (n->saved[i]) {
      half->saved[i] = tensor_create_view(&(global){0}, n->saved[i]);
      saved_set(half->saved[i], &n->saved[i]->value);
    }
  }
  n->spent = true;
  LIST_PUSH(later->roots, (edge){.node = half});
  LIST_PUSH(later->seeds, tensor_retain(gradient));
  return settle(half->saved[other]);
}

void postpone_reduction(postponed *later, tensor *parameter) {
  LIST_PUSH(later->roots, (edge){.leaf = tape_retain(parameter)});
  LIST_PUSH(later->seeds, NULL);
}

void postponed_drop(postponed *later) {
  for (int i = 0; i < later->roots.count; i++) {
    tensor_release(later->seeds.items[i]);
    tape_release(later->roots.items[i].leaf);
    node_release(later->roots.items[i].node);
  }
  LIST_CLEAR(later->roots);
  LIST_CLEAR(later->seeds);
}
