/* A backward pass in two parts, so that a pipeline's stage can send its inputs' gradients early. */
#ifndef ENGINE_AUTOGRAD_POSTPONED_H
#define ENGINE_AUTOGRAD_POSTPONED_H

#include "engine/autograd/node.h"
#include "runtime/list.h"

/* What the first part leaves to the second, which is an ordinary pass from these roots. */
typedef struct postponed {
  bool is_final; /* the parameters' gradients are then reduced, by the second part */
  bool weights;  /* the second part also computes the gradients of the products' weights */
  LIST(edge) roots;
  LIST(tensor *) seeds; /* NULL for a parameter that has only to be reduced */
} postponed;

/* The caller sets the two switches of `later`. Either of the other two calls must follow. */
bool backward_begin(const char *caller, const gt_tensor *roots, const gt_tensor *gradients,
                    int count, postponed *later);
bool backward_finish(const char *caller, postponed *later);
void postponed_drop(postponed *later);

/* The INPUT bits of the node whose gradients could wait for the second part. `later` may be NULL.
 */
unsigned postponed_inputs(const postponed *later, const node *n);
/* Takes the nodes of a pass, with those bits as their unused inputs. Calls `refuse` for those that
 * must not wait, so that the second part holds no more memory than the first frees. */
void postponed_fit(node *const *nodes, int count, void (*refuse)(node *n, void *context),
                   void *context);

static inline bool node_is_postponed(const node *n) {
  return n->unused_inputs && !n->op->unused_inputs;
}

/* Of a postponed product: the input that its weight's gradient needs. */
static inline int kept_factor(const node *n) {
  return n->unused_inputs & INPUT(1) ? 0 : 1;
}

/* Moves its unused inputs, and what only they need, to a node of their own, which shares
 * `gradient`. */
bool postpone_inputs(postponed *later, node *n, tensor *gradient);
void postpone_reduction(postponed *later, tensor *parameter);

#endif
