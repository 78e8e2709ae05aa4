/* Apart from problem.c, so that the parsers link without a job. */
#include "engine/host_sharing.h"
#include "gestalt/error.h"
#include "gestalt/job.h"
#include "nn/checkpoint/problem.h"

bool problem_agree(const char *caller, const problem *mine) {
  int rank = first_rank_where(problem_exists(mine));
  if (rank < 0)
    return true;
  problem agreed = *mine;
  share_from(rank, &agreed, sizeof agreed);
  if (gt_world_size() == 1)
    return gt_fail("%s: %s", caller, agreed.text);
  return gt_fail("%s: on rank %d, %s", caller, rank, agreed.text);
}
