#include "sbp/boxing_watch.h"

#include "comm/watch/watch.h"
#include "comm/world.h"
#include "runtime/error.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static bool tracing;
static int forbidding;

bool boxing_start(void) {
  const char *wanted = getenv("GESTALT_TRACE");
  tracing = wanted && !strcmp(wanted, "boxing");
  return tracing || !wanted || !*wanted ||
         gt_fail("GESTALT_TRACE is \"%s\", but the only trace is \"boxing\"", wanted);
}

void gt_forbid_boxing_begin(void) {
  forbidding++;
}

bool gt_forbid_boxing_end(void) {
  if (forbidding == 0)
    return gt_fail("gt_forbid_boxing_end: no gt_forbid_boxing_begin is open");
  forbidding--;
  return true;
}

static label change_text(const global *value, const gt_layout *to, const boxing_cause *cause) {
  bool moves = value->layout.placement != to->placement;
  label (*text)(const gt_layout *) = moves ? layout_text : sbp_text;
  label result = {""};
  label_append(&result, "%s: %.*s %s %s from %s to %s", cause->op,
               (int)strcspn(cause->operand, ","), cause->operand, shape_text(&value->shape).text,
               gt_dtype_name(value->local.dtype), text(&value->layout).text, text(to).text);
  return result;
}

bool boxing_report_begin(boxing_report *report, const global *value, const gt_layout *to,
                         const boxing_cause *cause, bool communicates) {
  if (forbidding > 0 && communicates && !cause->asked_for)
    return gt_fail("%s needs communication, which gt_forbid_boxing_begin has forbidden. Give it "
                   "that layout with gt_to_global",
                   change_text(value, to, cause).text);
  /* One rank speaks for the placement. */
  report->wanted = tracing && value->layout.placement->me == 0 && !to->placement->local &&
                   (communicates || value->layout.placement->size > 1);
  if (report->wanted || watching.calls) {
    report->change = change_text(value, to, cause);
    report->collectives.text[0] = 0;
  }
  return true;
}

void boxing_report_collective(boxing_report *report, const collective *c, int axis) {
  if (!report->wanted)
    return;
  label_append(&report->collectives, "%s%s", *report->collectives.text ? "; " : "",
               collective_name(c->kind));
  if (axis >= 0)
    label_append(&report->collectives, " on axis %d", axis);
  label_append(&report->collectives, ", %" PRId64 " bytes", collective_bytes(c));
}

void boxing_report_end(const boxing_report *report) {
  if (report->wanted)
    fprintf(stderr, "boxing (rank %d) %s: %s\n", world.rank, report->change.text,
            *report->collectives.text ? report->collectives.text : "no communication");
}
