/* Collectives on plain bytes in host memory, among all the ranks of the job. Every rank must make
 * each call, and none waits for a GPU. Tensors go through comm/collective.h instead.
 *
 * `call` names what the program is doing. The ranks compare it, and messages show it. */
#ifndef COMM_WORLD_COLLECTIVES_H
#define COMM_WORLD_COLLECTIVES_H

#include "comm/collective.h"

/* Only makes sure that all ranks are in this call, and give the same lineage. */
void world_meet(const char *call, uint64_t lineage);
void world_barrier(void);
/* The lowest of the ranks' numbers. */
int world_lowest(const char *call, int mine);
void world_broadcast(const char *call, void *data, size_t bytes, int from_rank);
/* `all` gets every rank's `bytes`, in rank order. In a dry run each is a copy of `mine`. */
void world_all_gather(const void *mine, void *all, int bytes);
/* The same among a group's members alone, in their order. They must exist, so `watching.calls` must
 * be set, unless the group is NULL, which stands for all ranks. */
void group_all_gather(group *members, const char *call, const void *mine, void *all, int bytes);
/* On rank 0, `receive` is called with each rank's bytes in turn, in one or more pieces. */
void world_collect(const char *mine, size_t bytes,
                   void (*receive)(const char *data, size_t bytes, void *context), void *context);

#endif
