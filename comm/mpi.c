#include "comm/mpi.h"

#include "comm/world.h"
#include "runtime/error.h"

#include <string.h>

MPI_Comm world_communicator = MPI_COMM_NULL;

void mpi_check(int status, const char *what) {
  char text[MPI_MAX_ERROR_STRING];
  int length = 0;
  if (status == MPI_SUCCESS)
    return;
  MPI_Error_string(status, text, &length);
  fatal("MPI failed in %s: %s", what, text);
}

void mpi_all_gather(const void *mine, void *all, int bytes) {
  if (world_communicator == MPI_COMM_NULL)
    for (size_t rank = 0; rank < (size_t)world.size; rank++)
      memcpy((char *)all + rank * (size_t)bytes, mine, (size_t)bytes);
  else
    mpi_check(MPI_Allgather(mine, bytes, MPI_BYTE, all, bytes, MPI_BYTE, world_communicator),
              "MPI_Allgather");
}

void mpi_broadcast(void *data, size_t bytes, int from_rank) {
  const size_t most = (size_t)1 << 30; /* MPI's counts are ints */
  for (size_t sent = 0; world_communicator != MPI_COMM_NULL && sent < bytes; sent += most) {
    int piece = (int)(bytes - sent < most ? bytes - sent : most);
    mpi_check(MPI_Bcast((char *)data + sent, piece, MPI_BYTE, from_rank, world_communicator),
              "MPI_Bcast");
  }
}
