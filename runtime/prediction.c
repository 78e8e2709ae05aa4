#include "runtime/prediction.h"

#include "runtime/list.h"

#include <math.h>

prediction_state prediction;

/* As on a GPU, a ticket that is older than these waits for a later one. */
enum { KEPT_TICKETS = 32 };
static double ends[LANES][KEPT_TICKETS];
static uint64_t last_posted[LANES];
static double last_start; /* collectives start in order, whatever their lanes */

static LIST(gt_prediction) period_ends;
static bool has_recorded; /* since the last period ended */

static double host_after_launch(void) {
  return prediction.host + (prediction.in_replay ? 0 : prediction.launch_seconds);
}

double prediction_kernel_start(void) {
  return fmax(host_after_launch(), prediction.so_far.seconds);
}

double prediction_collective_start(lane which) {
  return fmax(fmax(prediction_kernel_start(), last_start), prediction.lanes[which]);
}

static void advance_to(double time, double *cause) {
  if (time <= prediction.so_far.seconds)
    return;
  *cause += time - prediction.so_far.seconds;
  prediction.so_far.seconds = time;
}

static void launch(void) {
  prediction.host = host_after_launch();
  advance_to(prediction.host, &prediction.so_far.host_seconds);
}

/* A lane is busy from now until its clock, and slows the kernel meanwhile. */
void prediction_add_kernel(double seconds) {
  gt_prediction *p = &prediction.so_far;
  double shared = 0;
  launch();
  for (int i = 0; i < LANES; i++)
    shared +=
        fmin(fmax(prediction.lanes[i] - p->seconds, 0), seconds / (1 - prediction.held_share));
  advance_to(p->seconds + seconds, &p->compute_seconds);
  advance_to(p->seconds + shared * prediction.held_share, &p->communication_seconds);
}

uint64_t prediction_add_collective(lane which, double seconds) {
  last_start = prediction_collective_start(which);
  prediction.lanes[which] = last_start + seconds;
  prediction.links_busy += seconds;
  launch();
  ends[which][++last_posted[which] % KEPT_TICKETS] = prediction.lanes[which];
  return last_posted[which] * LANES + which;
}

void prediction_wait_for_collective(uint64_t ticket) {
  advance_to(ends[ticket % LANES][ticket / LANES % KEPT_TICKETS],
             &prediction.so_far.communication_seconds);
}

void prediction_idle_until(double time) {
  advance_to(time, &prediction.so_far.idle_seconds);
}

void prediction_host_waits(void) {
  prediction.host = prediction.so_far.seconds;
}

void prediction_note_recording(void) {
  if (prediction.on && period_ends.count == 0)
    LIST_PUSH(period_ends, prediction.so_far);
  has_recorded = true;
}

void prediction_note_update(void) {
  if (!prediction.on)
    return;
  period_ends.count -= !has_recorded && period_ends.count > 1;
  LIST_PUSH(period_ends, prediction.so_far);
  has_recorded = false;
}

int prediction_periods(void) {
  return period_ends.count;
}

gt_prediction prediction_of_period(int period) {
  const gt_prediction end = period_ends.items[period];
  const gt_prediction start = period ? period_ends.items[period - 1] : (gt_prediction){0};
  return (gt_prediction){end.seconds - start.seconds,
                         end.compute_seconds - start.compute_seconds,
                         end.communication_seconds - start.communication_seconds,
                         end.idle_seconds - start.idle_seconds,
                         end.host_seconds - start.host_seconds,
                         end.tokens - start.tokens};
}

void prediction_stop(void) {
  last_start = 0;
  LIST_CLEAR(period_ends);
  prediction = (prediction_state){0};
}
