/* Collectives on plain bytes in host memory, among all the ranks of the job. Every rank must make
 * each call, and none waits for a GPU. Tensors go through comm/collective.h instead. */
#ifndef COMM_WORLD_COLLECTIVES_H
#define COMM_WORLD_COLLECTIVES_H

#include <stddef.h>

void world_barrier(void);
/* The lowest of the ranks' numbers. */
int world_lowest(int mine);
void world_broadcast(void *data, size_t bytes, int from_rank);
/* `all` gets every rank's `bytes`, in rank order. In a dry run each is a copy of `mine`. */
void world_all_gather(const void *mine, void *all, int bytes);
/* On rank 0, `receive` is called with each rank's bytes in turn, in one or more pieces. */
void world_collect(const char *mine, size_t bytes,
                   void (*receive)(const char *data, size_t bytes, void *context), void *context);

#endif
