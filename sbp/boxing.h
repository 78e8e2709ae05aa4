/* Carrying out boxing plans. */
#ifndef SBP_BOXING_H
#define SBP_BOXING_H

#include "sbp/global.h"

/* Why a tensor is being boxed, for the trace and for errors: "matmul" and "input b", say. */
typedef struct boxing_cause {
  const char *op;
  const char *operand; /* ends at a comma, so that it can point into a list of names */
  bool asked_for;      /* by the program itself, so it is never forbidden */
  bool in_one_piece;   /* no product will run beside it (overlap.h) */
  /* The rest are for transfer_begin. A gather or a scatter along several mesh axes is one
   * collective, so all of it can overlap with other work. */
  bool joins_axes;
  bool spares_memory;  /* uneven pieces are not padded, which would take another copy */
  bool in_background;  /* it is started well ahead of its use */
  gt_dtype term_dtype; /* if set, the terms of a reduce-scatter travel in it (terms.h) */
  /* If set, the plan is one collective, whose result goes into this dense part. */
  const global *into;
} boxing_cause;

/* Reads GESTALT_TRACE. */
bool boxing_start(void);

/* Gives `value` another layout, placement or device. The new local part may share the old one's
 * storage, and need not be dense. */
bool global_rebox(global *value, const gt_layout *to, const boxing_cause *cause);

/* The same, for a value whose source members hold the uneven parts `held`. */
bool global_rebalance(global *value, const box *held, const gt_layout *to,
                      const boxing_cause *cause);

/* Replaces each member's shard by the region that `wanted_by` names for it, and sets *mine to this
 * rank's. Only what a member lacks is sent. The result is no longer a shard of its layout, so it is
 * fit only for a kernel or a copy. */
bool global_fetch(global *value, box (*wanted_by)(const void *context, int member),
                  const void *context, box *mine, const boxing_cause *cause);

/* Gives `value` a dtype and a layout together, in the order that moves the fewest bytes and never
 * rounds the parts of a partial sum. */
bool global_convert(global *value, gt_dtype dtype, const gt_layout *to, const boxing_cause *cause);

/* The same, but the result may be pending. */
bool global_convert_lazily(global *value, gt_dtype dtype, const gt_layout *to,
                           const boxing_cause *cause);

/* Boxing that overlaps with other work. Where the plan is one all-reduce, it is done in place and
 * in a bucket, and `value` must be left alone until boxing_buckets_finish. Others are done at once.
 */
bool global_rebox_in_bucket(global *value, const gt_layout *to, const boxing_cause *cause);
void boxing_buckets_finish(void);

#endif
