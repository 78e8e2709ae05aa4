/* The one-forward-one-backward (1F1B) schedule, as a pure function. Time goes in steps called
 * ticks. In each, a stage runs at most one forward or backward pass, whose result reaches the
 * neighbouring stage in time for the next tick. */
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
