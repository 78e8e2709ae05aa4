/* Activation recomputation. A region's ops are recorded as usual, but the memory of what they save
 * is dropped. The backward pass calls the region's function again and takes it from the new nodes,
 * so the graph is the same with recomputation and without. */
#ifndef ENGINE_AUTOGRAD_RECOMPUTE_H
#define ENGINE_AUTOGRAD_RECOMPUTE_H

#include "engine/autograd/tape.h"

/* Whether a function is being called again, and so must leave alone what it changed before. */
bool recompute_is_repeating(void);
/* Makes sure that what the node saved has its memory. */
bool recompute_restore(node *n);

#endif
