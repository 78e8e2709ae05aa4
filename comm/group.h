/* The inside of a group of ranks, for the files of comm/ alone. */
#ifndef COMM_GROUP_H
#define COMM_GROUP_H

#include "comm/collective.h"
#include "comm/mpi.h"

struct group {
  int size;
  int me; /* this rank's index in `ranks` */
  int *ranks;
  uint64_t hash;       /* of the ranks */
  uint64_t claim;      /* 0, except while a meeting is adding up its hash for this group */
  MPI_Comm host;       /* the communicators are made on first use */
  void *device[LANES]; /* ncclComm_t */
  group *next;
};

group *group_of_all(void);
/* For when the job's size has changed. */
void groups_forget_all_ranks(void);
/* The rank's index in the group, or -1. */
int group_index_of(const group *members, int rank);

/* Collective among the members, the first time. */
MPI_Comm group_on_host(group *members);
/* `destroy_device` is called for each group that has a device communicator. */
void groups_destroy(void (*destroy_device)(group *members));

#endif
