/* The ragged all-to-all: a boxing step that sends each row to the rank that owns its key.
 *
 * Keys are the numbers of a table's rows, or of experts. A rank's rows leave grouped by owner, and
 * arrive in the order of their senders. What has been sent has a length that depends on the data,
 * so it is a local matrix, and never a shard of anything. */
#ifndef SBP_ROUTING_H
#define SBP_ROUTING_H

#include "sbp/boxing.h"

typedef struct row_routing {
  const char *op;
  global about;  /* the keys with no elements, as the trace shows them and the ranks compare them */
  unsigned axes; /* a bit for each mesh axis that rows travel along */

  /* The rest is empty on a rank outside the placement. */
  group *members;
  int size;
  int64_t *sent, *received; /* the rows for each member, and from each */
  global order;             /* i64: the keys' positions, in the order in which their rows leave */
  global places;            /* i64: the inverse of that. Rows that stay behind come last */
  global arrived;           /* the keys that have arrived, counted from this rank's first */
} row_routing;

/* Finds where each of the dense `keys` goes, among the ranks along `axes`, by the shards of
 * dimension 0 of `owner`. A key that none of those ranks owns goes nowhere, and one that is out of
 * range is a fault. The counts reach the host, so this waits for the device. A dry run or a
 * rehearsal takes the keys to be spread evenly. routing_destroy must follow even a failure. */
bool routing_plan(row_routing *r, const char *op_name, const global *keys, const global *owner,
                  unsigned axes);
void routing_destroy(row_routing *r);

/* For every rank, before rows travel again: raises an error if boxing is forbidden. */
bool routing_is_permitted(const row_routing *r);

/* Replaces a local matrix by the rows that arrive. It has a row for each key, or for each run of
 * equally many keys, which is then sent once for each. `name` is for the trace. */
bool global_route(global *rows, const row_routing *r, const char *name);
/* The transpose of that: each row returns to its sender, which adds up each run to get `count`
 * rows. A key that went nowhere adds nothing. */
bool global_route_back(global *rows, const row_routing *r, int64_t count, const char *name);

#endif
