/* The job's ranks, and this process's place among them. */
#ifndef COMM_WORLD_H
#define COMM_WORLD_H

#include "gestalt/job.h"

typedef enum world_phase { WORLD_NOT_STARTED, WORLD_RUNNING, WORLD_ENDED } world_phase;

typedef struct world_info {
  world_phase phase;
  int rank, size;
  int rank_in_host, hosts;
  /* NULL in a real job. Otherwise this process plays one rank, and this is the name of that kind of
   * run, for reports. */
  const char *simulation;
  /* The other ranks do not exist. Collectives are counted but not sent, and nothing is saved. */
  bool no_peers;
  bool all_have_gpus;
  bool has_background;      /* every rank's NCCL can run two collectives at once without deadlock */
  bool warns_of_shared_gpu; /* this is the lowest of the ranks that share a GPU */
} world_info;
extern world_info world;

/* Raises an error unless the job is running. */
bool world_check(const char *caller);
/* Raises an error in a forked child of one of several ranks. It goes before any communication. */
bool world_check_peers(const char *caller);

#endif
