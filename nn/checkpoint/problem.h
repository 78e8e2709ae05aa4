/* An error that has not been raised yet, because only one rank or thread knows of it. */
#ifndef NN_CHECKPOINT_PROBLEM_H
#define NN_CHECKPOINT_PROBLEM_H

#include "gestalt/types.h"

/* A zeroed one is no problem. */
typedef struct problem {
  char text[1536];
} problem;

static inline bool problem_exists(const problem *p) {
  return p->text[0] != 0;
}

/* Keeps the first one that it is given. Always gives false. */
bool problem_set(problem *p, const char *format, ...) GT_PRINTF(2, 3);

/* Collective. If any rank has a problem, raises the lowest one's on all, and gives false. */
bool problem_agree(const char *caller, const problem *mine);

#endif
