#include "engine/dry_run.h"

#include "comm/cluster.h"
#include "comm/simulation.h"
#include "comm/timeline.h"
#include "comm/world.h"
#include "engine/job.h"
#include "kernels/flops.h"
#include "placement/placement.h"
#include "runtime/prediction.h"

gt_prediction gt_predicted(void) {
  return world_check("gt_predicted") && prediction.on ? prediction.so_far : (gt_prediction){0};
}

bool gt_become_dry_run(int ranks, const char *name) {
  if (!job_check("gt_become_dry_run") || !simulation_take_over(ranks, name))
    return false;
  timeline_abandon();
  placements_forget_all_ranks();
  flops.on = true;
  return true;
}

size_t usable_part_of(size_t memory) {
  const double share = 0.92;
  return (size_t)(share * (double)memory);
}

size_t gt_usable_memory(void) {
  return world_check("gt_usable_memory") && prediction.on ? usable_part_of(cluster.memory_bytes)
                                                          : 0;
}
