/* Watching the calls in which ranks meet. Every such call is announced here first. Its ranks then
 * make sure that they agree on it (meeting.h), while the watchdog times it (watchdog.h). */
#ifndef COMM_WATCH_WATCH_H
#define COMM_WATCH_WATCH_H

#include "comm/watch/replay.h"

typedef struct watch_settings {
  bool calls;         /* this process has other ranks to meet */
  bool ranks, finite; /* the words in GESTALT_CHECK */
  bool timed;         /* GESTALT_TIMEOUT is set */
} watch_settings;
extern watch_settings watching;

/* Collective. Every rank takes rank 0's variables, since a launcher may not pass them to all. */
bool watch_start(void);
/* Collective. Meets the other ranks once more, so that one that ends early is noticed. The watchdog
 * times that call until watch_stop, which needs no MPI, so it also sees a hang in the shutdown of
 * MPI or NCCL. */
void watch_begin_shutdown(void);
void watch_stop(void);

/* Goes before a call, and returns once its ranks agree. watch_end follows the call. */
void watch_begin(const watched_call *call);
/* The same for a call that sends no tensor. NULL stands for all ranks. */
void watch_begin_among(group *members, const purpose *why);
void watch_end(void);

/* From now on, calls on the GPU are also added to this record. NULL ends that. */
void watch_record_replay(replay_record *record);
/* Goes before the launch of a graph, whose inputs have this lineage. */
void watch_replay(replay_record *record, uint64_t lineage);

#endif
