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

typedef struct schedule {
  int stages, workers, micro_batches; /* the second divides the first */
  bool splits_backward, forward_only;
  LIST(stage_work) table;
} schedule;

/* Fills in the table, whose items the caller frees. */
void schedule_make(schedule *s);

#endif
