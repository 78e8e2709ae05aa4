#include "comm/agreement.h"

#include "comm/private.h"
#include "comm/watch.h"

int world_lowest(int mine) {
  watch_begin("an agreement on a number");
  if (world_communicator != MPI_COMM_NULL)
    mpi_check(MPI_Allreduce(MPI_IN_PLACE, &mine, 1, MPI_INT, MPI_MIN, world_communicator),
              "MPI_Allreduce");
  watch_end();
  return mine;
}

void world_broadcast(void *data, size_t bytes, int from_rank) {
  const size_t most = (size_t)1 << 30;
  watch_begin("a broadcast of %zu bytes from rank %d", bytes, from_rank);
  for (size_t sent = 0; world_communicator != MPI_COMM_NULL && sent < bytes; sent += most) {
    int piece = (int)(bytes - sent < most ? bytes - sent : most);
    mpi_check(MPI_Bcast((char *)data + sent, piece, MPI_BYTE, from_rank, world_communicator),
              "MPI_Bcast");
  }
  watch_end();
}
