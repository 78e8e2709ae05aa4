/* The inside of a group of ranks, for the files of comm/ alone. */
#ifndef COMM_GROUP_H
#define COMM_GROUP_H

#include "comm/collective.h"
#include "comm/mpi.h"

struct group {
  int size;
  int me; /* this rank's index in `ranks` */
  int *ranks;
  MPI_Comm host; /* both communicators are made on first use */
  void *device;  /* an ncclComm_t */
  group *next;
};

MPI_Comm group_on_host(group *members);
/* `destroy_device` is called for each group that has a device communicator. */
void groups_destroy(void (*destroy_device)(group *members));

#endif
