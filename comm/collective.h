/* Collectives among a group of ranks: MPI for host memory, NCCL for device memory. */
#ifndef COMM_COLLECTIVE_H
#define COMM_COLLECTIVE_H

#include "gestalt/boxing.h"
#include "runtime/shape.h"
#include "runtime/sharing.h"

/* An ordered list of ranks that includes this one. Its MPI and NCCL communicators are made on first
 * use, by its members alone. */
typedef struct group group;
group *group_of(const int *ranks, int size);
int group_own_index(const group *members);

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
  int route; /* the mesh axis that it is counted under: see route_along */
  /* An all-reduce that may be packed with others of its list, which is the same on all its
   * members. */
  bool in_bucket;
  /* It is started well ahead of its use, so others should not queue behind it. That is the same on
   * all its members, and for all of a list. */
  bool in_background;
  bool is_counted_apart; /* its caller has counted a larger one, of which this is a part */
  int64_t padding; /* the elements sent that only make the pieces equal, and are not counted */
} collective;

/* Which stream, and which of its group's communicators, a collective on a GPU takes. */
lane collective_lane(const collective *c);

/* What a collective is for. Its ranks compare the two hashes. The text is made only for a message,
 * and perhaps on another thread. */
typedef struct purpose {
  uint64_t form;    /* of the tensor's shape and dtype, and of its layouts before and after */
  uint64_t lineage; /* the tensor's */
  label (*describe)(const void *details); /* NULL if the details are text already */
  label details;
} purpose;

/* The one function that all tensor communication passes through. It counts the list, waits until
 * the other ranks' hosts agree on it, and posts it as one group. It gives a ticket to pass to
 * collectives_wait, and until then the buffers must be kept and left alone. */
uint64_t collectives_start(gt_device device, const collective *list, const purpose *purposes,
                           int count);
/* Makes later kernels wait for the collectives of this ticket, and of earlier ones in its lane. The
 * host does not wait for a GPU. Collectives on host memory finish within collectives_start, with
 * ticket 0. */
void collectives_wait(uint64_t ticket);

/* In a rehearsal on a cluster, once the GPU is idle: how long its collectives have taken, and how
 * long the other kernels have waited for them. Otherwise it gives false. */
bool collectives_rehearsed_times(double *busy_seconds, double *waited_seconds);

enum { COLLECTIVE_KINDS = GT_EXCHANGE + 1, MOST_ROUTES = 32, ROUTE_NO_AXIS = 0 };

/* Traffic is counted by route, which is one axis of all the meshes that have a given shape. Once
 * the table is full, further ones share its last entry. */
int route_along(const gt_shape *mesh, int axis);
label route_text(int route);

typedef struct collective_tally {
  int64_t counts[MOST_ROUTES][COLLECTIVE_KINDS], bytes[MOST_ROUTES][COLLECTIVE_KINDS];
} collective_tally;

/* Everything since the job began. Replaying a graph adds the collectives that were captured in
 * it. */
extern collective_tally collectives_so_far;
/* Adds the list to `collectives_so_far`. */
void collectives_tally(const collective *list, int count);
/* *to += times * *from */
void collective_tally_add(collective_tally *to, const collective_tally *from, int times);

const char *collective_name(gt_collective kind);
/* The bytes that this rank contributes. In an all-to-all or an exchange, what it keeps for itself
 * does not count. */
int64_t collective_bytes(const collective *c);

#endif
