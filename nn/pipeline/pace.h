/* When each worker of a pipeline gets through its schedule's table, given how long the rows take.
 */
#ifndef NN_PIPELINE_PACE_H
#define NN_PIPELINE_PACE_H

#include "gestalt/placement.h"
#include "nn/pipeline/schedule.h"

typedef struct pace {
  const schedule *schedule;
  double *clocks, *before; /* one for each worker */
} pace;

pace pace_create(const schedule *s, double start);
/* Gives the latest clock. */
double pace_finish(pace *p);

void pace_pass(pace *p, const stage_work *pass, double seconds);
/* The sends of one tick. Each worker in them waits for its partners, and then for the links. */
void pace_exchange(pace *p, const stage_work *sends, int count, double seconds);

/* A dry run times only the stages that its rank is in. It takes the others to be as fast, and makes
 * its own idle accordingly. These go round each row of the table, or each tick's sends. */
void pace_before_own(pace *p, const gt_placement *stages, const stage_work *rows, int count);
void pace_after_own(pace *p, const gt_placement *stages, const stage_work *rows, int count);

#endif
