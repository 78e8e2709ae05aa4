/* Collectives among a group of ranks: MPI for host memory, NCCL for device memory. */
#ifndef COMM_COLLECTIVE_H
#define COMM_COLLECTIVE_H

#include "comm/progress.h"
#include "gestalt/boxing.h"
#include "runtime/shape.h"

/* An ordered list of ranks that includes this one. Only its members make its communicators, when
 * they first use it. */
typedef struct group group;
group *group_of(const int *ranks, int size);

/* Counts are in elements. Where a buffer has a count for each member, it holds their pieces one
 * after another, in the group's order.
 *
 *                        send           receive
 *   all-reduce           count          count; may be the send buffer
 *   reduce-scatter       send_counts    count
 *   all-gather           count          receive_counts
 *   all-to-all, exchange send_counts    receive_counts */
typedef struct collective {
  gt_collective kind;
  group *members;
  gt_dtype dtype;
  const void *send;
  void *receive;
  int64_t count;
  const int64_t *send_counts, *receive_counts;
  int route;      /* that it is counted under */
  bool in_bucket; /* an all-reduce, in a list that is the same on all its members */
} collective;

/* The one function that all tensor communication passes through. It posts the list as one group,
 * and gives a ticket. The buffers must be kept, and left alone, until that has been waited for.
 * Unless `timed` is NULL, a GPU tells the watchdog when it enters and leaves that call. */
uint64_t collectives_start(gt_device device, const collective *list, int count,
                           const watched_call *timed);
/* Orders what comes next after the collectives of this ticket and earlier ones. The host does not
 * wait for a GPU. On the host a collective is done when it has started, and its ticket is 0. */
void collectives_wait(uint64_t ticket);

enum { COLLECTIVE_KINDS = GT_EXCHANGE + 1, MOST_ROUTES = 32, ROUTE_NO_AXIS = 0 };

/* A route is an axis of the meshes of one shape. Any beyond the first few share the last route. */
int route_along(const gt_shape *mesh, int axis);
label route_text(int route);

typedef struct collective_tally {
  int64_t counts[MOST_ROUTES][COLLECTIVE_KINDS], bytes[MOST_ROUTES][COLLECTIVE_KINDS];
} collective_tally;

/* Everything since the job began. A graph's replay adds what its capture did. */
extern collective_tally collectives_so_far;
/* *to += times * *from */
void collective_tally_add(collective_tally *to, const collective_tally *from, int times);

const char *collective_name(gt_collective kind);
/* The bytes that this rank puts in. */
int64_t collective_bytes(const collective *c);

#endif
