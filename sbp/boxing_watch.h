/* Describing boxing, for the trace and for the ranks to compare, and forbidding it. */
#ifndef SBP_BOXING_WATCH_H
#define SBP_BOXING_WATCH_H

#include "sbp/boxing.h"

typedef struct boxing_report {
  purpose why; /* set if the boxing communicates or is traced */
  bool wanted; /* a line of the trace is in the making */
  label collectives;
} boxing_report;

/* Raises an error if this boxing is forbidden. */
bool boxing_report_begin(boxing_report *report, const global *value, const gt_layout *to,
                         const boxing_cause *cause, bool communicates);
void boxing_report_collective(boxing_report *report, const collective *c, int axis);
void boxing_report_end(const boxing_report *report);

#endif
