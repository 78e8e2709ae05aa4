/* Telling how a training is going: a line for people every so many seconds, or JSON for each step.
 * What is not real, in a dry run or a rehearsal, is left out. */
#ifndef EXAMPLES_COMMON_REPORT_H
#define EXAMPLES_COMMON_REPORT_H

#include "examples/common/flags.h"

typedef struct moment {
  int64_t step; /* that had ended by then */
  double seconds;
} moment;

typedef struct report {
  const common_flags *flags;
  gt_tensor gradient_norm; /* the optimiser's */
  int64_t step, next_line;
  moment start, warm, latest; /* before the first step, after it, and at the latest line */
} report;

report report_begin(const common_flags *f, gt_optimizer *optimizer);
void report_step_begins(report *r, int64_t step);

/* The same on every rank, and true of the first step and the last. */
bool report_is_due(const report *r);
/* Collective. `results` is such as "loss 1.5", and reading those must have waited for the device.
 * `items` counts what the steps since the last line took, such as "tokens". */
void report_line(report *r, const char *results, double items, const char *unit);
/* Leaves the time since the last line, which was not spent training, out of the next speed. */
void report_skip_time(report *r);

void report_json(report *r, double loss);

#endif
