/* The ranks of the job: start-up, shutdown, and small agreements on the host. */
#ifndef COMM_WORLD_H
#define COMM_WORLD_H

#include "gestalt/job.h"

typedef enum world_phase { WORLD_NOT_STARTED, WORLD_RUNNING, WORLD_ENDED } world_phase;

typedef struct world_info {
  world_phase phase;
  int rank, size;
  bool all_have_gpus;
  bool warns_of_shared_gpu; /* it is the lowest rank that shares one */
} world_info;
extern world_info world;

bool world_start(int *argc, char ***argv, const gt_init_options *options);
void world_stop(void);
/* Raises an error unless the job is running. */
bool world_check(const char *caller);

void world_barrier(void);
/* `all` gets every rank's `bytes`, in rank order. In a dry run all are like this one. */
void world_all_gather(const void *mine, void *all, int bytes);
/* Rank 0 is handed each rank's bytes in turn. */
void world_collect(const char *mine, size_t bytes,
                   void (*receive)(const char *data, size_t bytes, void *context), void *context);

#endif
