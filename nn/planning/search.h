/* The search for a transformer's layouts, in a process that is a dry run of the whole job. */
#ifndef NN_PLANNING_SEARCH_H
#define NN_PLANNING_SEARCH_H

#include "nn/planning/probe.h"

/* As gt_rank_layouts, for a job that has been checked. */
int search_layouts(const training_job *job, gt_parallelism *best, int most);

#endif
