/* A region is the nodes that one call of gt_recompute recorded. They give up the memory of what
 * they saved, and take it back from the nodes that are recorded when the function runs again. */
#ifndef ENGINE_AUTOGRAD_REGION_H
#define ENGINE_AUTOGRAD_REGION_H

#include "autocast/autocast.h"
#include "engine/autograd/node.h"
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

/* The region whose function is running, for the first time or again. Otherwise NULL. */
extern region *running_region;

/* For every node that is recorded, and every node that lets go of what it saved. */
void region_note_node(node *n);
void region_forget_node(node *n);
void region_release(region *r);

#endif
