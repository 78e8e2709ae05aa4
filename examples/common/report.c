#include "examples/common/report.h"

#include "examples/common/job.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <time.h>

static moment moment_after(int64_t step) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (moment){step, (double)now.tv_sec + 1e-9 * (double)now.tv_nsec};
}

static double seconds_a_step(moment from, moment to) {
  return (to.seconds - from.seconds) / (double)(to.step - from.step);
}

report report_begin(const common_flags *f, gt_optimizer *optimizer) {
  return (report){f, gt_optimizer_gradient_norm(optimizer)};
}

void report_step_begins(report *r, int64_t step) {
  if (!r->step)
    r->start = r->latest = moment_after(step - 1);
  r->step = step;
}

bool report_is_due(const report *r) {
  return r->step >= r->next_line || r->step == r->flags->steps;
}

/* The first step is slow, and counts only until there is another. */
static double seconds_left(report *r, moment now) {
  if (!r->warm.step)
    r->warm = now;
  return seconds_a_step(now.step > r->warm.step ? r->warm : r->start, now) *
         (double)(r->flags->steps - now.step);
}

/* Clocks differ, so rank 0 turns the time until the next line into a step, and tells the others. In
 * between, no rank waits for its device or for another. */
static void plan_next_line(report *r, moment now) {
  const common_flags *f = r->flags;
  const double usual = fmin(fmax((now.seconds - r->start.seconds) / 20, 2), 60);
  const double wait = f->report_every < 0 ? usual : f->report_every;
  const double steps = is_dry_run() ? INFINITY : wait / seconds_a_step(r->latest, now);
  if (now.step < f->steps)
    r->next_line = first_ranks_number(now.step + (int64_t)fmin(fmax(steps, 1), (double)f->steps));
  r->latest = now;
}

void report_line(report *r, const char *results, double items, const char *unit) {
  const common_flags *f = r->flags;
  const double norm = gt_item(r->gradient_norm);
  const moment now = moment_after(r->step);
  const double speed = items / (now.seconds - r->latest.seconds);
  const int64_t left = llround(seconds_left(r, now));
  if (results_are_real())
    say(f,
        "step %5" PRId64 "/%" PRId64 "  %s  %9.0f %s/s  lr %.2e  grad norm %.3f  %" PRId64
        ":%02d:%02d left",
        r->step, f->steps, results, speed, unit, learning_rate(f, r->step), norm, left / 3600,
        (int)(left / 60 % 60), (int)(left % 60));
  else if (!is_dry_run())
    say(f, "step %5" PRId64 "/%" PRId64 "  rehearsed at %.0f %s/s, %.1f ms a step", r->step,
        f->steps, speed, unit, 1000 * seconds_a_step(r->latest, now));
  plan_next_line(r, now);
}

void report_skip_time(report *r) {
  r->latest.seconds = moment_after(r->step).seconds;
}

/* JSON has no infinity, which is the norm of a step that f16's scaler skips. */
void report_json(report *r, double loss) {
  const double lr = learning_rate(r->flags, r->step);
  const double norm = gt_item(r->gradient_norm);
  char norm_text[32] = "null";
  if (isfinite(norm))
    snprintf(norm_text, sizeof norm_text, "%.9g", norm);
  if (results_are_real())
    gt_report("{\"step\": %" PRId64 ", \"loss\": %.17g, \"lr\": %.9g, \"grad_norm\": %s, "
              "\"seconds_left\": %.1f}",
              r->step, loss, lr, norm_text, seconds_left(r, moment_after(r->step)));
  else
    gt_report("{\"step\": %" PRId64 ", \"lr\": %.9g}", r->step, lr);
}
