/* What the programs need to know of the job that they are in. */
#ifndef EXAMPLES_COMMON_JOB_H
#define EXAMPLES_COMMON_JOB_H

#include <gestalt.h>
#include <stdlib.h>

static inline bool is_set(const char *variable) {
  const char *value = getenv(variable);
  return value && *value;
}

static inline bool is_dry_run(void) {
  return is_set("GESTALT_DRY_RUN");
}

/* A rehearsal has real times, but no real results. A dry run has neither. */
static inline bool results_are_real(void) {
  return !is_dry_run() && !is_set("GESTALT_REHEARSE");
}

/* Collective. Rank 0's values, on every rank. */
static inline gt_tensor from_first_rank(const int64_t *values, int64_t count) {
  gt_scope scope = gt_scope_begin();
  gt_tensor mine = gt_from_host(values, GT_SHAPE(count), GT_I64, GT_LOCAL(GT_CPU));
  return gt_scope_return(scope, gt_distribute(mine, gt_layout_broadcast(gt_placement_all(GT_CPU))));
}

/* The same for one number. Where there are no other ranks, it is this rank's. */
static inline int64_t first_ranks_number(int64_t mine) {
  gt_tensor shared = from_first_rank(&mine, 1);
  const double value = gt_item(shared);
  gt_release(shared);
  return results_are_real() ? (int64_t)value : mine;
}

#endif
