/* A pipeline's schedule is a table of what each stage does, in the order of time. A worker is the
 * ranks of one placement, and has every `workers`th stage. Time goes in ticks: a forward pass takes
 * one, and so does each half of a backward pass. */
#ifndef NN_PIPELINE_SCHEDULE_H
#define NN_PIPELINE_SCHEDULE_H

#include "runtime/list.h"

typedef enum work_kind {
  WORK_FORWARD,
  WORK_BACKWARD, /* both of the next two */
  WORK_INPUT_GRADIENT,
  WORK_WEIGHT_GRADIENT,
  /* The rest take no tick. */
  WORK_SEND_OUTPUT,   /* to the next stage */
  WORK_SEND_GRADIENT, /* to the stage before */
  WORK_REDUCE,        /* the gradients, once the stage's last WORK_BACKWARD has been sent on */
} work_kind;

typedef struct stage_work {
  int tick, stage, micro_batch;
  work_kind kind;
} stage_work;

static inline bool work_is_send(const stage_work *work) {
  return work->kind == WORK_SEND_OUTPUT || work->kind == WORK_SEND_GRADIENT;
}

/* How many rows of a table, from this one on, are run together: a tick's sends, or else one. A
 * table ends with a pass. */
static inline int schedule_rows_together(const stage_work *row) {
  int count = 1;
  while (work_is_send(row) && work_is_send(row + count) && row[count].tick == row->tick)
    count++;
  return count;
}

typedef struct schedule {
  int stages, workers, micro_batches; /* the second divides the first */
  bool splits_backward, forward_only;
  LIST(stage_work) table;
} schedule;

/* Fills in the table, whose items the caller frees. */
void schedule_make(schedule *s);

#endif
