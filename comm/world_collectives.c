#include "comm/world_collectives.h"

#include "comm/group.h"
#include "comm/watch/watch.h"
#include "comm/world.h"
#include "runtime/error.h"
#include "runtime/hash.h"

#include <stdlib.h>

static void begin(purpose why) {
  watch_begin_among(NULL, &why);
}

void world_meet(const char *call, uint64_t lineage) {
  purpose why = purpose_named("%s", call);
  why.lineage = lineage;
  begin(why);
  watch_end();
}

void world_barrier(void) {
  begin(purpose_named("gt_barrier"));
  if (world_communicator != MPI_COMM_NULL)
    mpi_check(MPI_Barrier(world_communicator), "MPI_Barrier");
  watch_end();
}

int world_lowest(const char *call, int mine) {
  begin(purpose_named("%s", call));
  if (world_communicator != MPI_COMM_NULL)
    mpi_check(MPI_Allreduce(MPI_IN_PLACE, &mine, 1, MPI_INT, MPI_MIN, world_communicator),
              "MPI_Allreduce");
  watch_end();
  return mine;
}

void world_broadcast(const char *call, void *data, size_t bytes, int from_rank) {
  begin(purpose_named("%s (%zu bytes from rank %d)", call, bytes, from_rank));
  mpi_broadcast(data, bytes, from_rank);
  watch_end();
}

void world_all_gather(const void *mine, void *all, int bytes) {
  group_all_gather(NULL, "an agreement among all ranks", mine, all, bytes);
}

void group_all_gather(group *members, const char *call, const void *mine, void *all, int bytes) {
  purpose why = purpose_named("%s", call);
  why.form = hash_mix(why.form, (uint64_t)bytes);
  watch_begin_among(members, &why);
  if (members)
    mpi_check(MPI_Allgather(mine, bytes, MPI_BYTE, all, bytes, MPI_BYTE, group_on_host(members)),
              "MPI_Allgather");
  else
    mpi_all_gather(mine, all, bytes);
  watch_end();
}

void world_collect(const char *mine, size_t bytes,
                   void (*receive)(const char *data, size_t bytes, void *context), void *context) {
  enum { PIECE_BYTES = 1 << 20 };
  begin(purpose_named("gt_finalize, which collects the profile"));
  if (world.rank > 0) {
    /* A short piece is the last. */
    for (size_t sent = 0; sent <= bytes; sent += PIECE_BYTES) {
      int piece = bytes - sent < PIECE_BYTES ? (int)(bytes - sent) : PIECE_BYTES;
      mpi_check(MPI_Ssend(mine + sent, piece, MPI_CHAR, 0, TAG_COLLECT, world_communicator),
                "MPI_Ssend");
    }
    watch_end();
    return;
  }
  receive(mine, bytes, context);
  char *data = checked_calloc(PIECE_BYTES, 1);
  for (int rank = 1; rank < world.size; rank++) {
    for (int piece = PIECE_BYTES; piece == PIECE_BYTES;) {
      MPI_Status status;
      mpi_check(
          MPI_Recv(data, PIECE_BYTES, MPI_CHAR, rank, TAG_COLLECT, world_communicator, &status),
          "MPI_Recv");
      MPI_Get_count(&status, MPI_CHAR, &piece);
      receive(data, (size_t)piece, context);
    }
  }
  free(data);
  watch_end();
}
