/* What a rank is doing, as its watchdog tells the others, and the report of a long wait. */
#ifndef COMM_WATCH_ACTIVITY_H
#define COMM_WATCH_ACTIVITY_H

#include "comm/watch/progress.h"

#include <stdio.h>

enum { TICKS_PER_SECOND = 10, NO_RANK = -1 };

typedef enum activity_state {
  BUSY,
  WAITS,
  /* It waits, but its own GPU has work left, which may be all that holds it up. Such a wait is
   * reported, but does not count towards GESTALT_TIMEOUT. */
  WAITS_BEHIND_GPU,
} activity_state;

typedef struct activity {
  activity_state state;
  int64_t ticks;  /* since the state began */
  call_text call; /* the one that it is in, or else the last */
} activity;

typedef struct rank_activity {
  bool is_known;
  int waits_for; /* the rank whose claim it needs next, or NO_RANK */
  activity host;
  activity gpu; /* with no call unless GESTALT_TIMEOUT is set, and the GPU has run a collective */
} rank_activity;

/* Says what the ranks are doing, and who waits for whom. `ranks` has every rank of the job. */
void activities_print(FILE *to, const rank_activity *ranks, bool job_ends);

#endif
