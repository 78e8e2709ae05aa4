/* The one-forward-one-backward schedule, as a pure function. Time goes in ticks. In each, a stage
 * runs at most one pass, and what that gives reaches the next stage for the tick after. */
#ifndef NN_PIPELINE_SCHEDULE_H
#define NN_PIPELINE_SCHEDULE_H

#include <stdbool.h>

typedef struct stage_work {
  int micro_batch; /* -1 if the stage is idle */
  bool is_backward;
} stage_work;

typedef struct schedule {
  int stages, micro_batches;
  bool forward_only;
} schedule;

int schedule_ticks(const schedule *s);
stage_work schedule_work(const schedule *s, int tick, int stage);

#endif
