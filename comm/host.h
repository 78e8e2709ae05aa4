/* Collectives on host memory, over MPI. */
#ifndef COMM_HOST_H
#define COMM_HOST_H

#include "comm/collective.h"

/* Returns when all are done. */
void host_collectives(const collective *list, int count);
void host_collectives_stop(void);

/* The most elements in one MPI call, whose counts are ints. Larger collectives go in pieces. It is
 * a variable so that tests can reach that path with small tensors. */
extern int64_t host_message_limit;

#endif
