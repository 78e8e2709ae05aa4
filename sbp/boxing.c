#include "sbp/boxing.h"

#include "comm/world.h"
#include "runtime/error.h"
#include "runtime/hash.h"
#include "runtime/list.h"
#include "sbp/overlap.h"
#include "sbp/transfer.h"

#include <stdlib.h>

/* Large enough to fill a link, and small enough that the first starts early in a backward pass. */
enum { BUCKET_BYTES = 25 << 20 };

static struct {
  LIST(collective) waiting;
  LIST(purpose) purposes;
  int64_t waiting_bytes;
  gt_placement placement;
  LIST(storage *) held;
  uint64_t last_ticket;
} bucket;

static bool run_plan(const boxing_plan *plan, global *value, const gt_layout *to,
                     const boxing_cause *cause) {
  transfer t;
  global result;
  transfer_begin(&t, value, to, plan, cause);
  transfers_post(&t, 1);
  if (!transfer_finish(&t, &result))
    return false;
  global_release(value);
  *value = result;
  return true;
}

static const boxing_plan *plan_for(const global *value, const gt_layout *to) {
  return boxing_plan_for(&value->shape, &value->layout, to);
}

/* In an exchange, a sender packs a copy for each of its receivers. So a large value that goes from
 * a few ranks to many replicas is dealt out among those, and they gather it from each other. */
static bool is_dealt_out_first(const global *value, const gt_layout *to, gt_layout *dealt) {
  enum { LEAST_BYTES = 1 << 20, MOST_COPIES = 2 };
  const gt_shape *shape = &value->shape;
  if (to->placement->size <= MOST_COPIES * value->layout.placement->size || layout_has(to, GT_P) ||
      shape_count(shape) * (int64_t)gt_dtype_size(value->local.dtype) < LEAST_BYTES)
    return false;
  int dim = 0;
  for (int d = 1; d < shape->ndim && shape->dims[dim] < to->placement->size; d++)
    dim = shape->dims[d] > shape->dims[dim] ? d : dim;
  *dealt = layout_replace(*to, GT_B, GT_S(dim));
  return layout_has(to, GT_B);
}

bool global_rebox(global *value, const gt_layout *to, const boxing_cause *cause) {
  if (layout_equal(&value->layout, to))
    return true;
  /* NCCL cannot add i16, and Open MPI's sum of them saturates, where a partial sum must wrap. */
  if (value->local.dtype == GT_I16 && layout_has(&value->layout, GT_P))
    return global_copy(value, GT_I32) && global_rebox(value, to, cause) &&
           global_copy(value, GT_I16);
  gt_layout dealt;
  if (!is_dealt_out_first(value, to, &dealt))
    return run_plan(plan_for(value, to), value, to, cause);
  boxing_cause sparing = *cause;
  sparing.spares_memory = true;
  return global_rebox(value, &dealt, cause) && run_plan(plan_for(value, to), value, to, &sparing);
}

bool global_rebalance(global *value, const box *held, const gt_layout *to,
                      const boxing_cause *cause) {
  boxing_plan plan;
  boxing_plan_make(&plan, &value->shape, &value->layout, to, held, world.rank);
  bool done = run_plan(&plan, value, to, cause);
  boxing_plan_destroy(&plan);
  return done;
}

bool global_fetch(global *value, box (*wanted_by)(const void *context, int member),
                  const void *context, box *mine, const boxing_cause *cause) {
  const gt_layout layout = value->layout;
  const box own = global_box(value);
  box *wanted = checked_calloc((size_t)layout.placement->size, sizeof *wanted);
  bool is_held = true;
  for (int member = 0; member < layout.placement->size; member++) {
    const box held = shard_box(&value->shape, &layout, member);
    wanted[member] = wanted_by(context, member);
    if (shape_count(&wanted[member].shape) == 0)
      memcpy(wanted[member].offset, held.offset, sizeof held.offset);
    const box both = box_intersect(&held, &wanted[member]);
    is_held &= shape_count(&both.shape) == shape_count(&wanted[member].shape);
    /* Ranks that ask for different regions are then told that they disagree. */
    value->lineage = hash_shape(value->lineage, &wanted[member].shape);
    for (int d = 0; d < value->shape.ndim; d++)
      value->lineage = hash_mix(value->lineage, (uint64_t)wanted[member].offset[d]);
  }
  *mine = global_is_held(value) ? wanted[layout.placement->me] : own;
  bool done = true;
  if (is_held) {
    value->local = array_part(&value->local, &own, mine);
  } else {
    boxing_plan plan;
    boxing_plan_make_fetch(&plan, &value->shape, &layout, wanted, world.rank);
    done = run_plan(&plan, value, &layout, cause);
    boxing_plan_destroy(&plan);
  }
  free(wanted);
  return done;
}

bool global_convert_lazily(global *value, gt_dtype dtype, const gt_layout *to,
                           const boxing_cause *cause) {
  gt_dtype now = value->local.dtype;
  if (now == dtype)
    return global_rebox_lazily(value, to, cause);
  gt_layout cast_in = *to;
  if (!layout_has(&value->layout, GT_P)) {
    if (gt_dtype_size(dtype) < gt_dtype_size(now) || now == GT_BOOL)
      cast_in = now == GT_BOOL ? layout_replace(*to, GT_P, GT_B) : value->layout;
  } else if (!dtype_keeps_sums(now, dtype)) {
    cast_in = layout_replace(*to, GT_P, GT_B);
  }
  return global_rebox_lazily(value, &cast_in, cause) &&
         global_copy_lazily(value, dtype, array_order(&value->local)) &&
         global_rebox_lazily(value, to, cause);
}

bool global_convert(global *value, gt_dtype dtype, const gt_layout *to, const boxing_cause *cause) {
  return global_convert_lazily(value, dtype, to, cause) && global_compute(value);
}

static void start_bucket(void) {
  if (bucket.waiting.count == 0)
    return;
  uint64_t ticket = collectives_start(bucket.placement->device, bucket.waiting.items,
                                      bucket.purposes.items, bucket.waiting.count);
  bucket.last_ticket = ticket ? ticket : bucket.last_ticket;
  bucket.waiting.count = bucket.purposes.count = 0;
  bucket.waiting_bytes = 0;
}

bool global_rebox_in_bucket(global *value, const gt_layout *to, const boxing_cause *cause) {
  if (layout_equal(&value->layout, to))
    return true;
  /* Ranks outside this placement close their bucket too, since its other members may be inside. */
  if (bucket.placement != value->layout.placement)
    start_bucket();
  bucket.placement = value->layout.placement;
  const boxing_plan *plan = plan_for(value, to);
  if (plan->step_count != 1 || plan->steps->kind != STEP_COLLECTIVE ||
      plan->steps->collective != GT_ALL_REDUCE || value->layout.placement != to->placement)
    return run_plan(plan, value, to, cause);
  boxing_report report;
  if (!boxing_report_begin(&report, value, to, cause, true) ||
      !(global_is_exclusive(value) ? global_claim(value) : global_copy(value, value->local.dtype)))
    return false;
  collective c = boxing_describe(plan, plan->steps, value);
  c.send = c.receive = value->local.data;
  c.in_bucket = c.in_background = true;
  boxing_report_collective(&report, &c, plan->steps->axis);
  boxing_report_end(&report);
  /* A bucket holds one group's tensors, whose shards are equal on all its members. So they all
   * close it at the same tensor. */
  if (bucket.waiting.count > 0 && bucket.waiting.items->members != c.members)
    start_bucket();
  LIST_PUSH(bucket.waiting, c);
  LIST_PUSH(bucket.purposes, report.why);
  LIST_PUSH(bucket.held, storage_retain(value->memory));
  bucket.waiting_bytes += collective_bytes(&c);
  if (bucket.waiting_bytes >= BUCKET_BYTES)
    start_bucket();
  value->layout = *to;
  return true;
}

void boxing_buckets_finish(void) {
  start_bucket();
  collectives_wait(bucket.last_ticket);
  while (bucket.held.count > 0)
    storage_release(bucket.held.items[--bucket.held.count]);
}
