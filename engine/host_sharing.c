#include "engine/host_sharing.h"

#include "comm/world.h"
#include "comm/world_collectives.h"

static bool alone;

void set_acting_alone(bool on) {
  alone = on;
}

bool reads_for_all(void) {
  return world.rank == 0 || world.no_peers || alone;
}

bool saves_are_written(void) {
  return !world.no_peers;
}

int first_rank_where(bool holds) {
  int mine = holds ? world.rank : world.size;
  int first = alone ? mine : world_lowest(mine);
  return first < world.size ? first : -1;
}

void share_from(int rank, void *data, size_t bytes) {
  if (!alone)
    world_broadcast(data, bytes, rank);
}

void share_among_all(const void *mine, void *all, int bytes) {
  world_all_gather(mine, all, bytes);
}
