/* GESTALT_CHECK=ranks: before ranks meet in a call, they check that it is the same call. */
#ifndef COMM_WATCH_COMPARISON_H
#define COMM_WATCH_COMPARISON_H

#include "comm/watch/progress.h"

/* What a rank says that it is about to do. */
typedef struct claim {
  call_text call;
  uint64_t digest; /* of data that must be the same on both ranks, or 0 */
} claim;

/* Both are collective. */
void comparison_start(void);
void comparison_stop(void);

/* Notes that `peer` should be making the same claim. */
void comparison_add(int peer, const claim *mine);
/* Swaps the noted claims with their peers, and ends the job if any pair differs. */
void comparison_run(void);

#endif
