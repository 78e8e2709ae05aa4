/* Start-up for a dry run: the job is described by the environment, and MPI is never called. */
#ifndef COMM_DRY_START_H
#define COMM_DRY_START_H

#include <stdbool.h>

bool dry_run_is_wanted(void);
/* Takes the place of joining MPI and choosing a GPU. */
bool dry_run_start(void);

#endif
