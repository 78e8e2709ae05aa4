/* The UDP socket on which the ranks' watchdogs talk. A job runs without it where it cannot be had,
 * and what is sent may be lost. */
#ifndef COMM_WATCH_DATAGRAM_H
#define COMM_WATCH_DATAGRAM_H

#include "comm/watch/activity.h"

#include <uv.h>

typedef enum datagram_kind { QUESTION, ANSWER, REPORTED, JOB_ENDS } datagram_kind;

/* Called on the loop's thread, and only for what another rank of this job has sent. */
typedef void (*datagram_handler)(int rank, datagram_kind kind, const rank_activity *doing);

/* Collective, even on a rank that has no loop, and so passes NULL. */
void datagrams_open(uv_loop_t *loop, datagram_handler handler);
/* The rest are for the loop's thread. */
void datagram_send(int rank, datagram_kind kind, const rank_activity *doing);
void datagrams_close(void);

#endif
