#include "comm/group.h"

#include "comm/world.h"
#include "runtime/error.h"

#include <stdlib.h>
#include <string.h>

static group *groups;

group *group_of(const int *ranks, int size) {
  size_t bytes = (size_t)size * sizeof *ranks;
  for (group *g = groups; g; g = g->next)
    if (g->size == size && !memcmp(g->ranks, ranks, bytes))
      return g;
  group *g = checked_calloc(1, sizeof *g);
  *g = (group){.size = size, .host = MPI_COMM_NULL, .next = groups};
  g->ranks = memcpy(checked_calloc(bytes, 1), ranks, bytes);
  while (ranks[g->me] != world.rank)
    g->me++;
  groups = g;
  return g;
}

MPI_Comm group_on_host(group *members) {
  if (members->host == MPI_COMM_NULL) {
    MPI_Group all = MPI_GROUP_NULL;
    MPI_Group some = MPI_GROUP_NULL;
    mpi_check(MPI_Comm_group(world_communicator, &all), "MPI_Comm_group");
    mpi_check(MPI_Group_incl(all, members->size, members->ranks, &some), "MPI_Group_incl");
    mpi_check(MPI_Comm_create_group(world_communicator, some, 1, &members->host),
              "MPI_Comm_create_group");
    mpi_check(MPI_Comm_set_errhandler(members->host, MPI_ERRORS_RETURN), "a new communicator");
    MPI_Group_free(&some);
    MPI_Group_free(&all);
  }
  return members->host;
}

/* Every rank made its groups in program order, so all destroy them in one order too. */
void groups_destroy(void (*destroy_device)(group *members)) {
  while (groups) {
    group *g = groups;
    groups = g->next;
    if (g->device)
      destroy_device(g);
    if (g->host != MPI_COMM_NULL)
      MPI_Comm_free(&g->host);
    free(g->ranks);
    free(g);
  }
}
