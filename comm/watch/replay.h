/* A graph's replay runs its collectives without the host. So the ranks meet once before it, in each
 * group that the graph uses. */
#ifndef COMM_WATCH_REPLAY_H
#define COMM_WATCH_REPLAY_H

#include "comm/watch/call.h"
#include "runtime/list.h"

/* For each group, in the order of first use, a hash of all that a step sent there. */
typedef struct replay_record {
  LIST(collective) groups;
  LIST(purpose) purposes;
} replay_record;

void replay_record_add(replay_record *record, const watched_call *call);
void replay_record_clear(replay_record *record);
/* The call of one replay, whose inputs have this lineage. */
watched_call replay_call(replay_record *record, uint64_t lineage);

#endif
