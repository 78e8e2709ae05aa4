/* Start-up for a dry run or a rehearsal, in which this process plays one rank of a job that the
 * environment describes. MPI is never called. */
#ifndef COMM_SIMULATION_H
#define COMM_SIMULATION_H

#include "gestalt/job.h"

bool simulation_is_wanted(void);
/* Takes the place of joining MPI and choosing a GPU. */
bool simulation_start(const gt_init_options *options);
/* As gt_become_dry_run, for what comm/ holds. */
bool simulation_take_over(int ranks, const char *name);

#endif
