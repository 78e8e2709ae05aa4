#include "comm/world.h"

#include "runtime/error.h"
#include "runtime/process.h"

world_info world = {.size = 1};

bool world_check(const char *caller) {
  return world.phase == WORLD_RUNNING ||
         gt_fail("%s: called %s", caller,
                 world.phase == WORLD_ENDED ? "after gt_finalize" : "before gt_init");
}

bool world_check_peers(const char *caller) {
  return !process_is_forked || world.size == 1 || world.no_peers ||
         gt_fail("%s: this needs the other ranks, which a process that was forked from rank %d "
                 "cannot reach. Use only local tensors in a worker",
                 caller, world.rank);
}
