/* A gather or a scatter along one mesh axis, as a few turns of sends and receives. The axis's ranks
 * are cut into equal teams, and in each turn a rank deals with one other team, or with its own. So
 * a turn moves one run of the whole part, and every link is busy in every turn. */
#ifndef SBP_TURNS_H
#define SBP_TURNS_H

#include "fusion/pieces.h"
#include "sbp/boxing_plan.h"
#include "sbp/boxing_watch.h"

typedef struct turns {
  collective whole; /* the one that the turns stand for, and are counted as */
  boxing_report report;
  global source, result;
  int members, teams;
  int64_t *starts; /* where each member's shard begins in the whole part, and where the last ends */
  storage *terms;  /* of a scatter: what each member has for this one */
  uint64_t tickets[MOST_ROW_PIECES];
} turns;

/* Both parts must be dense, and the shards must be runs of the whole one. `result` has memory.
 * Sets the pieces' bounds and their order. turns_end must follow, even after a failure. */
bool turns_begin(turns *t, const global *source, const global *result, int teams,
                 const boxing_cause *cause, row_pieces *cut);
/* Of the source, only the run that this turn sends need have been computed. */
void turns_post(turns *t, int turn);
void turns_wait(const turns *t, int turn);
/* Waits for all, and adds up a scatter's terms. */
void turns_end(turns *t);

#endif
