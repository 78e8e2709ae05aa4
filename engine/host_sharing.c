#include "engine/host_sharing.h"

#include "comm/world.h"
#include "comm/world_collectives.h"

static const char FILE_STEP[] = "a step of saving or loading";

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
  int first = alone ? mine : world_lowest(FILE_STEP, mine);
  return first < world.size ? first : -1;
}

void share_from(int rank, void *data, size_t bytes) {
  if (!alone)
    world_broadcast(FILE_STEP, data, bytes, rank);
}

void share_among_all(const void *mine, void *all, int bytes) {
  group_all_gather(NULL, FILE_STEP, mine, all, bytes);
}

void meet_all_ranks(const char *caller, uint64_t lineage) {
  world_meet(caller, lineage);
}

bool true_on_any_rank(const char *caller, bool holds) {
  return world_lowest(caller, !holds) == 0;
}
