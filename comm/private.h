/* What only comm's own files share. No other folder needs MPI's header. */
#ifndef COMM_PRIVATE_H
#define COMM_PRIVATE_H

#include "comm/collective.h"
#include "gestalt/job.h"

#include <mpi.h>

struct group {
  int size;
  int me; /* this rank's position */
  int *ranks;
  MPI_Comm host; /* made on first use, as is the next */
  void *device;  /* an ncclComm_t */
  group *next;
};

/* Gestalt's own copy of the job's communicator. A dry run has none, and a job of one rank
 * may have none. */
extern MPI_Comm world_communicator;

/* A failure in MPI ends the job. */
void mpi_check(int status, const char *what);

MPI_Comm group_on_host(group *members);
void groups_destroy(void);

void host_collectives(const collective *list, int count);
void host_collectives_stop(void);

uint64_t device_collectives_start(const collective *list, int count, const watched_call *timed);
void device_collectives_wait(uint64_t ticket);
void device_communicator_destroy(group *members);

/* 0 if the variable is not set. */
int environment_number(const char *name);
/* Collective. */
bool choose_devices(const gt_init_options *options);

bool dry_run_is_wanted(void);
/* Takes the place of joining MPI and choosing a GPU. */
bool dry_run_start(int launched_tasks);

#endif
