#include "comm/group.h"

#include "comm/world.h"
#include "runtime/error.h"
#include "runtime/hash.h"

#include <stdlib.h>
#include <string.h>

static group *groups, *all_ranks;

group *group_of(const int *ranks, int size) {
  size_t bytes = (size_t)size * sizeof *ranks;
  for (group *g = groups; g; g = g->next)
    if (g->size == size && !memcmp(g->ranks, ranks, bytes))
      return g;
  group *g = checked_calloc(1, sizeof *g);
  *g = (group){.size = size, .host = MPI_COMM_NULL, .next = groups};
  g->ranks = memcpy(checked_calloc(bytes, 1), ranks, bytes);
  g->hash = hash_bytes(0, ranks, bytes);
  g->me = group_index_of(g, world.rank);
  groups = g;
  return g;
}

int group_own_index(const group *members) {
  return members->me;
}

group *group_of_all(void) {
  if (all_ranks)
    return all_ranks;
  int *ranks = checked_calloc((size_t)world.size, sizeof *ranks);
  for (int rank = 0; rank < world.size; rank++)
    ranks[rank] = rank;
  all_ranks = group_of(ranks, world.size);
  free(ranks);
  return all_ranks;
}

void groups_forget_all_ranks(void) {
  all_ranks = NULL;
}

int group_index_of(const group *members, int rank) {
  for (int member = 0; member < members->size; member++)
    if (members->ranks[member] == rank)
      return member;
  return -1;
}

static void move_to_front(group *members) {
  group **link = &groups;
  while (*link != members)
    link = &(*link)->next;
  *link = members->next;
  members->next = groups;
  groups = members;
}

MPI_Comm group_on_host(group *members) {
  if (members->host == MPI_COMM_NULL) {
    move_to_front(members);
    MPI_Group all = MPI_GROUP_NULL;
    MPI_Group some = MPI_GROUP_NULL;
    mpi_check(MPI_Comm_group(world_communicator, &all), "MPI_Comm_group");
    mpi_check(MPI_Group_incl(all, members->size, members->ranks, &some), "MPI_Group_incl");
    mpi_check(MPI_Comm_create_group(world_communicator, some, TAG_NEW_GROUP, &members->host),
              "MPI_Comm_create_group");
    mpi_check(MPI_Comm_set_errhandler(members->host, MPI_ERRORS_RETURN), "a new communicator");
    MPI_Group_free(&some);
    MPI_Group_free(&all);
  }
  return members->host;
}

/* The list is in the order in which the groups were connected, which their members agree on. */
void groups_destroy(void (*destroy_device)(group *members)) {
  all_ranks = NULL;
  while (groups) {
    group *g = groups;
    groups = g->next;
    if (g->device[FOREGROUND] || g->device[BACKGROUND])
      destroy_device(g);
    if (g->host != MPI_COMM_NULL)
      MPI_Comm_free(&g->host);
    free(g->ranks);
    free(g);
  }
}
