#include "comm/watch/channel.h"

#include "comm/world.h"
#include "runtime/error.h"

#include <stdlib.h>

check_channel channel;

void channel_open(void) {
  mpi_check(MPI_Comm_dup(world_communicator, &channel.communicator), "MPI_Comm_dup");
  channel.sent = checked_calloc((size_t)world.size, sizeof *channel.sent);
  channel.received = checked_calloc((size_t)world.size, sizeof *channel.received);
}

void channel_close(void) {
  mpi_check(MPI_Comm_free(&channel.communicator), "MPI_Comm_free");
  free(channel.sent);
  free(channel.received);
}
