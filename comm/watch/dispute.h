/* Ending a job whose ranks are sure never to meet: two have made different calls, or several wait
 * for each other in a circle. Every rank in either is waiting for a claim (meeting.h), and so is
 * free to answer over MPI. None of this needs the watchdog. */
#ifndef COMM_WATCH_DISPUTE_H
#define COMM_WATCH_DISPUTE_H

#include "comm/watch/call.h"

/* This rank is in `call`, has sent all the claims that it can, and needs the next from `peer`. */
typedef struct claim_wait {
  const watched_call *call;
  int peer;
} claim_wait;

/* Both are collective, and the second must follow a meeting of all ranks. */
void disputes_start(void);
void disputes_stop(void);

/* Deals with whatever other ranks have sent about disputes, and ends the job if one is settled. */
void disputes_attend(const claim_wait *wait);
/* Starts to find out whether this wait is part of a circle. Once for each wait is enough. */
void dispute_probe(const claim_wait *wait);
/* The peer's claim has come, and differs. */
__attribute__((noreturn)) void dispute_mismatch(const claim_wait *wait);

/* The first of the call's collectives that the peer has a part in. */
call_record wait_record(const claim_wait *wait);

#endif
