#ifndef ENGINE_JOB_H
#define ENGINE_JOB_H

#include "gestalt/job.h"

/* Raises an error unless the job is running. */
bool job_check(const char *caller);

/* If it is set, gt_finalize calls this first. */
extern void (*job_finish_saves)(void);

#endif
