/* What a launcher, such as mpirun or srun, says in the environment. */
#ifndef COMM_LAUNCHER_H
#define COMM_LAUNCHER_H

#include <stdbool.h>

/* 0 if the variable is not set. */
int environment_number(const char *name);

/* Whether this process was started by a launcher that MPI can talk to. A program that a rank
 * started has no launcher, whatever variables it has inherited. */
bool launcher_present(void);
/* 1 if no launcher says. */
int launched_tasks(void);
/* Raises an error if the launcher started several tasks but MPI sees one rank, since each task
 * would then quietly do the whole job alone. */
bool launcher_agrees(void);

#endif
