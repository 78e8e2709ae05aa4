/* What the log of a step (step_log.h) keeps in each tensor, to find its record without a search. */
#ifndef ENGINE_GRAPH_STATE_H
#define ENGINE_GRAPH_STATE_H

#include <stdint.h>

typedef struct step_state {
  uint64_t run; /* the last run of any step that used the tensor */
  int record;   /* the index of its record in that run's log */
} step_state;

#endif
