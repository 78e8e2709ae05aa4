/* Watching the calls in which ranks meet, for GESTALT_CHECK and GESTALT_TIMEOUT. Every such call
 * is announced here first, and this passes it on to the comparison and the watchdog. */
#ifndef COMM_WATCH_WATCH_H
#define COMM_WATCH_WATCH_H

#include "comm/collective.h"
#include "comm/watch/progress.h"

typedef struct watch_settings {
  bool ranks, finite; /* the words in GESTALT_CHECK */
  bool timed;         /* GESTALT_TIMEOUT is set */
  bool calls;         /* `ranks` or `timed` is set, so each call needs a description */
} watch_settings;
extern watch_settings watching;

/* Collective. Every rank takes rank 0's variables, since a launcher may not pass them to all. */
bool watch_start(void);
/* Collective. Meets the other ranks once more, so that one that ends early is noticed. The watchdog
 * times that call until watch_stop, which needs no MPI, so it also sees a hang in the shutdown of
 * MPI or NCCL. */
void watch_begin_shutdown(void);
void watch_stop(void);

/* Goes before a call that every rank makes. The text must be the same on all of them. */
void watch_begin(const char *format, ...) GT_PRINTF(1, 2);
/* Goes before posting a list of collectives. Gives the call for a GPU to time, which is valid until
 * the next one begins, or NULL if calls are not timed. */
const watched_call *watch_begin_collectives(const collective *list, const label *purposes,
                                            int count);
/* Follows either of those, once the host has stopped waiting. */
void watch_end(void);

/* Collective among the members. Ends the job unless all give the same digest of `what`. */
void watch_copies(const group *members, const char *what, uint64_t digest);

#endif
