/* The clocks of a dry run that predicts its time: the host's, the compute stream's and that of each
 * lane of collectives. They count seconds from the start of the job. */
#ifndef RUNTIME_PREDICTION_H
#define RUNTIME_PREDICTION_H

#include "gestalt/planning.h"
#include "runtime/sharing.h"

typedef struct prediction_state {
  bool on;
  bool in_replay;        /* of a captured step, whose launches cost the host nothing */
  double launch_seconds; /* of the host, for each kernel */
  double held_share;     /* of the GPU's multiprocessors, while a collective runs */
  double host, lanes[LANES];
  double links_busy;
  gt_prediction so_far; /* its seconds are the compute stream's clock */
} prediction_state;
extern prediction_state prediction;

/* When a kernel, or a collective, would begin if it were launched now. */
double prediction_kernel_start(void);
double prediction_collective_start(lane which);

void prediction_add_kernel(double seconds);
/* Gives a ticket, as collectives_start does. */
uint64_t prediction_add_collective(lane which, double seconds);
void prediction_wait_for_collective(uint64_t ticket);
/* The compute stream waits for another stage of a pipeline. */
void prediction_idle_until(double time);
void prediction_host_waits(void);

/* Start-up ends with the first op that is recorded for a backward pass, and a step with the last
 * optimiser's update before the next such op. */
void prediction_note_recording(void);
void prediction_note_update(void);
/* The number of such periods. Period 0 is start-up. */
int prediction_periods(void);
gt_prediction prediction_of_period(int period);
void prediction_stop(void);

#endif
