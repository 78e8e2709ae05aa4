/* Joining the job and leaving it. This is the top of comm/: nothing else there calls it. */
#ifndef COMM_START_H
#define COMM_START_H

#include "gestalt/job.h"

/* Both are collective. */
bool world_start(int *argc, char ***argv, const gt_init_options *options);
void world_stop(void);

#endif
