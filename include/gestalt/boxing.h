/* Seeing and forbidding communication. Every function here is local. */
#ifndef GESTALT_BOXING_H
#define GESTALT_BOXING_H

#include "gestalt/types.h"

GT_BEGIN_DECLS

typedef enum gt_collective {
  GT_ALL_REDUCE = 0,
  GT_REDUCE_SCATTER = 1,
  GT_ALL_GATHER = 2,
  GT_ALL_TO_ALL = 3,
  GT_EXCHANGE = 4,       /* sends and receives between any two layouts or placements */
  GT_ANY_COLLECTIVE = -1 /* for the counters: the total */
} gt_collective;

/* How many collectives this rank has taken part in, and the bytes that it put into them, since the
 * last reset. Each tensor in a bucket counts as one. */
int64_t gt_collective_count(gt_collective kind);
int64_t gt_collective_bytes(gt_collective kind);
void gt_collective_reset(void);

/* Between these, which nest, an op or a backward pass that would communicate is an error that names
 * the op and the layouts. gt_to_global and reads on the host remain allowed.
 * @python gestalt.forbid_boxing */
void gt_forbid_boxing_begin(void);
bool gt_forbid_boxing_end(void);

/* Whether a lookup in a split table, or a mixture of experts, may send each row to the rank that
 * the data names. That sends less, but the host must wait for the device to count the rows. It is
 * on at first, must be the same on every rank, and never applies in a graph's step. Gives the
 * setting before.
 * @python gestalt.set_routing_enabled */
bool gt_set_routing_enabled(bool on);

GT_END_DECLS
#endif
