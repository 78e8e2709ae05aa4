/* The one communicator on which ranks compare their calls. Two ranks see their messages in the same
 * order, so those pair up even where the calls themselves would use different communicators. */
#ifndef COMM_WATCH_CHANNEL_H
#define COMM_WATCH_CHANNEL_H

#include "comm/mpi.h"

#include <stdint.h>

enum { TAG_CLAIM, TAG_PROBE, TAG_MISMATCH, TAG_CIRCLE };

typedef struct check_channel {
  MPI_Comm communicator;
  uint64_t *sent, *received; /* for each rank, the claims so far */
} check_channel;
extern check_channel channel;

/* Both are collective. */
void channel_open(void);
void channel_close(void);

#endif
