/* A whole model's step, extrapolated from dry runs of a few layers and micro-batches. */
#ifndef NN_PLANNING_ESTIMATE_H
#define NN_PLANNING_ESTIMATE_H

#include "nn/planning/probe.h"

enum { MOST_VIRTUAL_STAGES = 8 };

/* Whether `a` is to be preferred: it fits and is faster, or else it needs less memory. */
bool layout_is_better(const gt_parallelism *a, const gt_parallelism *b);

/* Fills in the step and the peak. Unless they are pinned, it also chooses the virtual stages. */
void estimate_layout(const training_job *job, gt_parallelism *layout);

#endif
