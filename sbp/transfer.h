/* Carrying out a boxing plan in three stages, so that its first collective can overlap with other
 * work, or go out in one group with others. Every rank calls each stage in the same order. */
#ifndef SBP_TRANSFER_H
#define SBP_TRANSFER_H

#include "sbp/boxing_plan.h"
#include "sbp/boxing_watch.h"

typedef struct transfer {
  global work; /* the part as the steps so far have left it, with the source's layout */
  gt_layout from, to;
  const boxing_plan *own_plan; /* if it is not the cached one */
  bool joins_axes;             /* this and the next three are the cause's */
  bool in_background, spares_memory;
  gt_dtype term_dtype;
  boxing_report report;
  int next_step;
  bool failed;

  bool in_flight;  /* the next step is a collective that has been made ready */
  bool is_relayed; /* the call is the first of two hops (terms.h) */
  collective call;
  global result;
  storage *sent, *received;
  /* The call's counts, if it is an all-to-all that stands for a reduce-scatter, or is padded. */
  int64_t *own_counts;
  uint64_t ticket;
} transfer;

/* NCCL gathers and scatters only equal pieces, so uneven ones are padded. Tests have that done on
 * the CPU too. */
extern bool transfers_pad_on_cpu;

/* Runs the plan up to its first collective, and packs for that. `plan` is NULL for the cached one.
 * `value` must not be written until transfer_finish, which must follow even a failure. */
void transfer_begin(transfer *t, const global *value, const gt_layout *to, const boxing_plan *plan,
                    const boxing_cause *cause);
/* Starts the collectives of transfers that have just begun, as one group. */
void transfers_post(transfer *list, int count);
/* Optional. If a second hop is to follow, it waits for the first and starts that one. */
void transfer_relay(transfer *t);
/* Waits, and runs the rest of the plan. Sets *result, and gives false if that is empty. */
bool transfer_finish(transfer *t, global *result);

/* The plan lasts while thousands of others are used. */
const boxing_plan *boxing_plan_for(const gt_shape *shape, const gt_layout *from,
                                   const gt_layout *to);
/* A step's collective, without its buffers. */
collective boxing_describe(const boxing_plan *plan, const boxing_step *step, const global *value);

#endif
