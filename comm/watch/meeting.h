/* Before ranks start a call together, their hosts make sure that it is the same call. Each sends a
 * claim, which is a hash of the call, and waits for the others'. So MPI and NCCL are never given
 * collectives that do not match. No GPU is waited for. */
#ifndef COMM_WATCH_MEETING_H
#define COMM_WATCH_MEETING_H

#include "comm/watch/call.h"

/* Both are collective, and the second must follow a meeting of all ranks. */
void meetings_start(void);
void meetings_stop(void);

/* Returns once every rank that this one has to wait for is known to make the same call. If one
 * never can, it ends the job. */
void meeting_hold(const watched_call *call);

#endif
