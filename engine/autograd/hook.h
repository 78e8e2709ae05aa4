/* What watches a gradient in the backward pass: a program's function, or a sum that collects it.
 * Hooks lie in a chain that belongs to a node or to a leaf, and they end with it. */
#ifndef ENGINE_AUTOGRAD_HOOK_H
#define ENGINE_AUTOGRAD_HOOK_H

#include "gestalt/autograd.h"

#include <sys/queue.h>

struct tensor;

typedef struct hook {
  uint64_t id; /* grows along a chain */
  int output;  /* of the node */

  gt_hook function;
  void (*release)(void *context);
  void *context;

  struct tensor **sum;     /* where the gradient is added, after all functions have seen it */
  struct hook **reference; /* set to NULL when the hook ends */
  uint64_t pass;           /* the call of gt_gradients that asks for it, or 0 */

  struct hook **chain, *next;
  TAILQ_ENTRY(hook) among_all;
} hook;

hook *hook_add(hook **chain, hook model);
/* Accepts NULL. */
void hook_remove(hook *old);
void hooks_remove_all(hook **chain);
/* The first with a greater id. A loop over this survives hooks that remove hooks. */
hook *hook_after(hook *chain, uint64_t id);

#endif
