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

/* The INPUT bits of the node whose gradients wait for the second part. `later` may be NULL. */
unsigned postponed_inputs(const postponed *later, const node *n);
/* Moves those inputs, and what only they need, to a node of their own, which shares `gradient`. */
void postpone_inputs(postponed *later, node *n, tensor *gradient);
void postpone_reduction(postponed *later, tensor *parameter);

#endif
