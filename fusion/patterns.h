/* The fusions that the hand-written kernels of products and norms can do. */
#ifndef FUSION_PATTERNS_H
#define FUSION_PATTERNS_H

#include "fusion/unfused.h"

enum { PATTERN_MOST_RECIPES = 3 };

/* One call of a kernel, which may do the work of several recipes. */
typedef struct pattern {
  plain_call call;
  /* The pending storages that get the call's outputs, and then its `pre_activation`. An output
   * with none is written to scratch memory. */
  storage *into[RECIPE_MOST_RESULTS + 1];
  const recipe *recipes[PATTERN_MOST_RECIPES];
  int count;
  storage *needed; /* if this is set, it must be computed first, and the rest means nothing */
} pattern;

/* False if a generated kernel must compute this pending storage. */
bool pattern_match(pattern *found, storage *root);

#endif
