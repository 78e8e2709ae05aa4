/* A region is the nodes that one call of gt_recompute recorded. They give up the memory of what
 * they saved, and take it back from the nodes that are recorded when the function runs again. */
#ifndef ENGINE_AUTOGRAD_REGION_H
#define ENGINE_AUTOGRAD_REGION_H

#include "autocast/autocast.h"
#include "engine/autograd/node.h"
#include "engine/op_plan.h"
#include "engine/random.h"
#include "gestalt/autograd.h"
#include "runtime/list.h"
#include "sbp/boxing.h"

/* The results of one costly op, which the second run takes in place of computing them. */
typedef struct kept_product {
  const op *op;
  global outputs[MOST_OUTPUTS]; /* the first has no memory if they are not kept after all */
  /* If the first is a partial sum: what it was reduced to, and during the first run its tensor. */
  global sum;
  tensor *result;
} kept_product;

typedef struct region {
  int references; /* one from each of its nodes, and one while it runs */
  gt_function function;
  gt_recompute_options options;
  LIST(tensor *) inputs;
  LIST(uint64_t) input_writes;
  LIST(node *) nodes; /* NULL where one has gone */
  LIST(kept_product) products;
  int next_product; /* while it runs again */
  autocast_state autocast;
  random_streams random;
  bool routing_enabled;
  bool restored, diverged;
  int cursor; /* while it runs again, the next node to restore; otherwise -1 */
} region;

/* The region whose function is running, for the first time or again. Otherwise NULL. */
extern region *running_region;

/* For every node that is recorded, and every node that lets go of what it saved. */
void region_note_node(node *n);
void region_forget_node(node *n);
void region_release(region *r);

/* For every costly op. The first keeps its results if a region wants that. The second gives them
 * when that region runs again, and otherwise NULL. */
void region_keep_product(const op *definition, tensor *const *outputs);
const kept_product *region_kept_product(const op *definition, const op_plan *plan);
/* As global_convert_lazily, of the source's value. If that reduces a kept product, the sum is kept
 * too, and the second run takes it with no communication. */
bool region_convert(tensor *source, global *value, gt_dtype dtype, const gt_layout *to,
                    const boxing_cause *cause);
/* Frees the parts of those sums, where nothing else has read them. That is each rank's own affair.
 */
void region_end_first_run(region *r);
/* The last linear layer has become part of a loss, so its result must never be computed. */
void region_forget_logits(gt_placement placement);
void region_drop_products(region *r);

#endif
