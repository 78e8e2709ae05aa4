#include "sbp/boxing_watch.h"

#include "comm/world.h"
#include "runtime/error.h"
#include "runtime/hash.h"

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

/* A purpose's details. The names are copies, since the watchdog may read them much later. */
typedef struct change {
  char op[64], operand[48];
  gt_shape shape;
  gt_dtype dtype;
  gt_layout from, to;
} change;
_Static_assert(sizeof(change) <= sizeof(label), "a purpose has room for a change");

static label change_text(const void *details) {
  change c;
  memcpy(&c, details, sizeof c);
  label (*text)(const gt_layout *) = c.from.placement != c.to.placement ? layout_text : sbp_text;
  label result = {""};
  label_append(&result, "%s: %.*s %s %s from %s to %s", c.op, (int)strcspn(c.operand, ","),
               c.operand, shape_text(&c.shape).text, gt_dtype_name(c.dtype), text(&c.from).text,
               text(&c.to).text);
  return result;
}

static uint64_t hash_layout(uint64_t hash, const gt_layout *layout) {
  for (int axis = 0; axis < placement_axes(layout->placement); axis++)
    hash = hash_mix(hash, (uint64_t)layout->sbp[axis]);
  return hash_mix(hash, layout->placement->hash);
}

/* The op's name is left out of the form: one rank may print a value while another copies it. */
static void set_purpose(purpose *why, const global *value, const gt_layout *to,
                        const boxing_cause *cause) {
  change c = {.shape = value->shape, .dtype = value->local.dtype, .from = value->layout, .to = *to};
  memcpy(c.op, cause->op, strnlen(cause->op, sizeof c.op - 1));
  memcpy(c.operand, cause->operand, strnlen(cause->operand, sizeof c.operand - 1));
  memcpy(&why->details, &c, sizeof c);
  why->describe = change_text;
  why->form = hash_layout(hash_layout(hash_shape(c.dtype, &c.shape), &c.from), to);
  why->lineage = value->lineage;
}

bool boxing_report_begin(boxing_report *report, const global *value, const gt_layout *to,
                         const boxing_cause *cause, bool communicates) {
  /* One rank speaks for the placement. */
  report->wanted = tracing && value->layout.placement->me == 0 && !to->placement->local &&
                   (communicates || value->layout.placement->size > 1);
  report->collectives.text[0] = 0;
  if (report->wanted || communicates)
    set_purpose(&report->why, value, to, cause);
  if (forbidding > 0 && communicates && !cause->asked_for)
    return gt_fail("%s needs communication, which gt_forbid_boxing_begin has forbidden. Give it "
                   "that layout with gt_to_global",
                   change_text(&report->why.details).text);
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
    fprintf(stderr, "boxing (rank %d) %s: %s\n", world.rank, change_text(&report->why.details).text,
            *report->collectives.text ? report->collectives.text : "no communication");
}
