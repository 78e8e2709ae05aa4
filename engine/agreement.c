#include "engine/agreement.h"

#include "comm/agreement.h"
#include "comm/world.h"
#include "runtime/dry_run.h"

bool reads_for_all(void) {
  return world.rank == 0 || dry_run;
}

int first_rank_where(bool holds) {
  int first = world_lowest(holds ? world.rank : world.size);
  return first < world.size ? first : -1;
}

void share_from(int rank, void *data, size_t bytes) {
  world_broadcast(data, bytes, rank);
}

void share_among_all(const void *mine, void *all, int bytes) {
  world_all_gather(mine, all, bytes);
}
