#include "comm/world.h"

#include "runtime/error.h"

world_info world = {.size = 1};

bool world_check(const char *caller) {
  return world.phase == WORLD_RUNNING ||
         gt_fail("%s: called %s", caller,
                 world.phase == WORLD_ENDED ? "after gt_finalize" : "before gt_init");
}
