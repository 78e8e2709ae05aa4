/* What the ranks' hosts settle among themselves. Both are collective, and never wait for a GPU. */
#ifndef COMM_AGREEMENT_H
#define COMM_AGREEMENT_H

#include <stddef.h>

int world_lowest(int mine);
void world_broadcast(void *data, size_t bytes, int from_rank);

#endif
