#ifndef ENGINE_JOB_H
#define ENGINE_JOB_H

#include "gestalt/job.h"

/* Raises an error unless the job is running. */
bool job_check(const char *caller);
/* The same for a collective call, which a forked child of one of several ranks cannot make. */
bool job_check_peers(const char *caller);

/* If it is set, gt_finalize calls this first. */
extern void (*job_finish_saves)(void);

#endif
