#include "comm/launcher.h"

#include "comm/rank_mark.h"
#include "comm/world.h"
#include "runtime/error.h"

#include <stdlib.h>

#define LENGTH(list) (sizeof(list) / sizeof((list)[0]))

static const char *const LAUNCHER_MARKS[] = {"OMPI_COMM_WORLD_SIZE", "PMIX_RANK", "PMI_RANK"};
static const char *const TASK_COUNTS[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE",
                                          "SLURM_STEP_NUM_TASKS", "LOCAL_WORLD_SIZE"};

int environment_number(const char *name) {
  const char *text = getenv(name);
  return text ? (int)strtol(text, NULL, 10) : 0;
}

bool launcher_present(void) {
  for (size_t i = 0; i < LENGTH(LAUNCHER_MARKS); i++)
    if (getenv(LAUNCHER_MARKS[i]))
      return !rank_mark_is_inherited();
  return false;
}

/* The variable in which the launcher says how many tasks it started, or NULL. */
static const char *task_count_variable(void) {
  for (size_t i = 0; i < LENGTH(TASK_COUNTS); i++)
    if (environment_number(TASK_COUNTS[i]) > 0)
      return rank_mark_is_inherited() ? NULL : TASK_COUNTS[i];
  return NULL;
}

int launched_tasks(void) {
  const char *variable = task_count_variable();
  return variable ? environment_number(variable) : 1;
}

bool launcher_agrees(void) {
  return launched_tasks() == 1 || world.size > 1 ||
         gt_fail("gt_init: the launcher started %d tasks (%s), but MPI sees one rank. Launch "
                 "with the mpirun of the MPI that Gestalt was built with, or srun --mpi=pmix",
                 launched_tasks(), task_count_variable());
}
