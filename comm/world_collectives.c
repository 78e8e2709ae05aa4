#include "comm/world_collectives.h"

#include "comm/mpi.h"
#include "comm/watch/watch.h"
#include "comm/world.h"
#include "runtime/error.h"

#include <stdlib.h>

void world_barrier(void) {
  watch_begin("gt_barrier");
  if (world_communicator != MPI_COMM_NULL)
    mpi_check(MPI_Barrier(world_communicator), "MPI_Barrier");
  watch_end();
}

int world_lowest(int mine) {
  watch_begin("an agreement on a number");
  if (world_communicator != MPI_COMM_NULL)
    mpi_check(MPI_Allreduce(MPI_IN_PLACE, &mine, 1, MPI_INT, MPI_MIN, world_communicator),
              "MPI_Allreduce");
  watch_end();
  return mine;
}

void world_broadcast(void *data, size_t bytes, int from_rank) {
  watch_begin("a broadcast of %zu bytes from rank %d", bytes, from_rank);
  mpi_broadcast(data, bytes, from_rank);
  watch_end();
}

void world_all_gather(const void *mine, void *all, int bytes) {
  watch_begin("an agreement on %d bytes from each rank", bytes);
  mpi_all_gather(mine, all, bytes);
  watch_end();
}

void world_collect(const char *mine, size_t bytes,
                   void (*receive)(const char *data, size_t bytes, void *context), void *context) {
  enum { PIECE_BYTES = 1 << 20 };
  watch_begin("a collection on rank 0");
  if (world.rank > 0) {
    /* A short piece is the last. */
    for (size_t sent = 0; sent <= bytes; sent += PIECE_BYTES) {
      int piece = bytes - sent < PIECE_BYTES ? (int)(bytes - sent) : PIECE_BYTES;
      mpi_check(MPI_Ssend(mine + sent, piece, MPI_CHAR, 0, 0, world_communicator), "MPI_Ssend");
    }
    watch_end();
    return;
  }
  receive(mine, bytes, context);
  char *data = checked_calloc(PIECE_BYTES, 1);
  for (int rank = 1; rank < world.size; rank++) {
    for (int piece = PIECE_BYTES; piece == PIECE_BYTES;) {
      MPI_Status status;
      mpi_check(MPI_Recv(data, PIECE_BYTES, MPI_CHAR, rank, 0, world_communicator, &status),
                "MPI_Recv");
      MPI_Get_count(&status, MPI_CHAR, &piece);
      receive(data, (size_t)piece, context);
    }
  }
  free(data);
  watch_end();
}
