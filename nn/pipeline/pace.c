#include "nn/pipeline/pace.h"

#include "placement/placement.h"
#include "runtime/prediction.h"

#include <math.h>
#include <string.h>

pace pace_create(const schedule *s, double start) {
  double *clocks = checked_calloc(2 * (size_t)s->workers, sizeof *clocks);
  for (int worker = 0; worker < s->workers; worker++)
    clocks[worker] = start;
  return (pace){s, clocks, clocks + s->workers};
}

double pace_finish(pace *p) {
  double latest = 0;
  for (int worker = 0; worker < p->schedule->workers; worker++)
    latest = fmax(latest, p->clocks[worker]);
  free(p->clocks);
  return latest;
}

static double *clock_of(const pace *p, int stage) {
  return &p->clocks[stage % p->schedule->workers];
}

static int receiver_of(const stage_work *send) {
  return send->stage + (send->kind == WORK_SEND_OUTPUT ? 1 : -1);
}

void pace_pass(pace *p, const stage_work *pass, double seconds) {
  *clock_of(p, pass->stage) += seconds;
}

void pace_exchange(pace *p, const stage_work *sends, int count, double seconds) {
  const int workers = p->schedule->workers;
  memcpy(p->before, p->clocks, (size_t)workers * sizeof *p->clocks);
  for (const stage_work *send = sends; send < sends + count; send++) {
    const int from = send->stage % workers;
    const int to = receiver_of(send) % workers;
    const double end = fmax(p->before[from], p->before[to]) + seconds;
    p->clocks[from] = fmax(p->clocks[from], end);
    p->clocks[to] = fmax(p->clocks[to], end);
  }
}

/* What this rank's latest row of each kind took, in each turn of an interleaved schedule. */
enum { TURNS = 64 };
static double latest_seconds[TURNS][WORK_REDUCE + 1];
static double row_start;

static double *latest_like(const pace *p, const stage_work *row) {
  if (work_is_send(row))
    return &latest_seconds[0][WORK_SEND_OUTPUT];
  return &latest_seconds[row->stage / p->schedule->workers % TURNS][row->kind];
}

/* The clock of this rank's worker, if it has a part in the rows. */
static double *own_clock(const pace *p, const gt_placement *stages, const stage_work *rows,
                         int count) {
  for (const stage_work *row = rows; row < rows + count; row++) {
    if (stages[row->stage]->me >= 0)
      return clock_of(p, row->stage);
    if (work_is_send(row) && stages[receiver_of(row)]->me >= 0)
      return clock_of(p, receiver_of(row));
  }
  return NULL;
}

void pace_before_own(pace *p, const gt_placement *stages, const stage_work *rows, int count) {
  const double *own = own_clock(p, stages, rows, count);
  const bool also_reduces = rows->kind == WORK_BACKWARD && rows->stage == 0 &&
                            rows->micro_batch == p->schedule->micro_batches - 1;
  const double expected =
      *latest_like(p, rows) + (also_reduces ? latest_seconds[0][WORK_REDUCE] : 0);
  if (work_is_send(rows))
    pace_exchange(p, rows, count, expected);
  else
    pace_pass(p, rows, expected);
  if (own)
    prediction_idle_until(*own - expected);
  row_start = prediction.so_far.seconds;
}

/* The first stage's last backward pass also reduces its gradients, unlike any other's. */
void pace_after_own(pace *p, const gt_placement *stages, const stage_work *rows, int count) {
  const int micro_batches = p->schedule->micro_batches;
  double *own = own_clock(p, stages, rows, count);
  if (!own)
    return;
  *own = prediction.so_far.seconds;
  if (rows->kind == WORK_REDUCE || micro_batches == 1 || rows->micro_batch < micro_batches - 1)
    *latest_like(p, rows) = *own - row_start;
}
