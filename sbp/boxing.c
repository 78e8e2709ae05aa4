#include "sbp/boxing.h"

#include "comm/world.h"
#include "kernels/kernels.h"
#include "runtime/cache.h"
#include "runtime/list.h"
#include "sbp/boxing_plan.h"
#include "sbp/boxing_watch.h"

/* Large enough to fill a link, and small enough that the first starts early in a backward pass. */
enum { BUCKET_BYTES = 25 << 20 };

static cache plans = {.capacity = 4096, .destroy = boxing_plan_destroy};

static struct {
  LIST(collective) waiting;
  int64_t waiting_bytes;
  gt_placement placement;
  LIST(storage *) held;
} bucket;

static const boxing_plan *plan_for(const global *value, const gt_layout *to) {
  struct {
    gt_layout from, to;
    gt_shape shape;
  } key = {value->layout, *to, value->shape};
  size_t key_bytes = sizeof key - (size_t)(GT_MAX_DIMS - key.shape.ndim) * sizeof(int64_t);
  boxing_plan *plan = cache_find(&plans, &key, key_bytes);
  if (!plan) {
    plan = cache_add(&plans, &key, key_bytes, sizeof *plan);
    boxing_plan_make(plan, &value->shape, &value->layout, to, NULL, world.rank);
  }
  return plan;
}

static int64_t total_count(const pieces *list, int members) {
  int64_t total = 0;
  for (int i = 0; i < members; i++)
    total += list->counts[i];
  return total;
}

/* Whether the pieces, one after another, are exactly the memory of the part. */
static bool pieces_lie_in_order(const array *part, const box *held, const pieces *list,
                                int members) {
  if (!array_is_dense(part))
    return false;
  int64_t next = 0;
  for (int i = 0; list->boxes && i < members; next += list->counts[i++]) {
    if (list->counts[i] == 0)
      continue;
    array piece = array_part(part, held, &list->boxes[i]);
    if (!array_is_dense(&piece) ||
        piece.data != (char *)part->data + next * (int64_t)gt_dtype_size(part->dtype))
      return false;
  }
  return !list->boxes || next == array_count(part);
}

static void copy_pieces(const array *part, const box *held, const pieces *list, int members,
                        char *packed, bool packing) {
  for (int i = 0; i < members; i++) {
    if (list->counts[i] == 0)
      continue;
    array piece = array_part(part, held, &list->boxes[i]);
    array flat = array_dense(packed, part->dtype, part->device, &piece.shape);
    array_copy(packing ? &flat : &piece, packing ? &piece : &flat);
    packed += array_bytes(&flat);
  }
}

/* The memory that a collective uses for one side: the part's own if it can, or else a new buffer.
 */
static storage *buffer_for(const global *value, const box *held, const pieces *list, int members,
                           void **data) {
  const array *part = &value->local;
  if (pieces_lie_in_order(part, held, list, members)) {
    *data = part->data;
    return storage_retain(value->memory);
  }
  size_t bytes = (size_t)total_count(list, members) * gt_dtype_size(part->dtype);
  storage *buffer = storage_create(part->device, bytes);
  *data = buffer ? buffer->data : NULL;
  return buffer;
}

static collective describe(const boxing_plan *plan, const boxing_step *step, const global *value) {
  const box *whole = step->collective == GT_REDUCE_SCATTER ? &step->to : &step->from;
  return (collective){.kind = step->collective,
                      .members = step->axis < 0
                                     ? group_of(plan->ranks, step->group_size)
                                     : placement_axis_group(value->layout.placement, step->axis),
                      .dtype = value->local.dtype,
                      .count = shape_count(&whole->shape),
                      .send_counts = step->sends.counts,
                      .receive_counts = step->receives.counts};
}

static void communicate(collective *c, const boxing_step *step, global *from, const global *to) {
  if (!step->sends.boxes && !global_make_dense(from))
    return;
  int members = step->group_size;
  void *send = NULL;
  storage *sent = buffer_for(from, &step->from, &step->sends, members, &send);
  storage *received = buffer_for(to, &step->to, &step->receives, members, &c->receive);
  if (sent && received) {
    c->send = send;
    if (sent != from->memory)
      copy_pieces(&from->local, &step->from, &step->sends, members, send, true);
    collectives_start(to->local.device, c, 1);
    collectives_finish(to->local.device);
    if (received != to->memory && total_count(&step->receives, members) < array_count(&to->local))
      array_fill(&to->local, 0);
    if (received != to->memory)
      copy_pieces(&to->local, &step->to, &step->receives, members, c->receive, false);
  }
  storage_release(sent);
  storage_release(received);
}

static void run_step(const boxing_plan *plan, const boxing_step *step, global *value,
                     boxing_report *report) {
  if (step->kind == STEP_SLICE) {
    value->local = array_part(&value->local, &step->from, &step->to);
    return;
  }
  global next = {.shape = value->shape, .layout = value->layout};
  if (!global_allocate(&next, &step->to.shape, value->local.dtype, value->local.device))
    return;
  if (step->kind == STEP_COLLECTIVE) {
    collective c = describe(plan, step, value);
    boxing_report_collective(report, &c, step->axis);
    communicate(&c, step, value, &next);
  } else {
    array_fill(&next.local, 0);
  }
  if (step->kind == STEP_PAD) {
    array place = array_part(&next.local, &step->to, &step->from);
    array_copy(&place, &value->local);
  }
  global_release(value);
  *value = next;
}

static gt_placement on_device(gt_placement p, gt_device device) {
  return p->device == device ? p : placement_intern(device, p->local, &p->mesh, p->ranks);
}

/* Between device types the plan runs on the host, which the data must visit anyway. */
static bool run_plan(const boxing_plan *plan, global *value, const gt_layout *to,
                     const boxing_cause *cause) {
  boxing_report report;
  if (!boxing_report_begin(&report, value, to, cause, plan->communicates))
    return false;
  uint64_t errors = error_count();
  global work = global_share(value);
  gt_device route = to->placement->device == GT_CPU ? GT_CPU : value->local.device;
  global_move(&work, on_device(value->layout.placement, route));
  for (int i = 0; i < plan->step_count && error_count() == errors; i++)
    run_step(plan, &plan->steps[i], &work, &report);
  if (error_count() != errors || !global_move(&work, to->placement)) {
    global_release(&work);
    return false;
  }
  boxing_report_end(&report);
  global_release(value);
  *value = work;
  value->layout = *to;
  return true;
}

bool global_rebox(global *value, const gt_layout *to, const boxing_cause *cause) {
  return layout_equal(&value->layout, to) || run_plan(plan_for(value, to), value, to, cause);
}

bool global_rebalance(global *value, const box *held, const gt_layout *to,
                      const boxing_cause *cause) {
  boxing_plan plan;
  boxing_plan_make(&plan, &value->shape, &value->layout, to, held, world.rank);
  bool done = run_plan(&plan, value, to, cause);
  boxing_plan_destroy(&plan);
  return done;
}

bool global_convert(global *value, gt_dtype dtype, const gt_layout *to, const boxing_cause *cause) {
  gt_dtype now = value->local.dtype;
  if (now == dtype)
    return global_rebox(value, to, cause);
  gt_layout cast_in = *to;
  if (!layout_has(&value->layout, GT_P)) {
    if (gt_dtype_size(dtype) < gt_dtype_size(now) || now == GT_BOOL)
      cast_in = now == GT_BOOL ? layout_replace(*to, GT_P, GT_B) : value->layout;
  } else if (!dtype_keeps_sums(now, dtype)) {
    cast_in = layout_replace(*to, GT_P, GT_B);
  }
  return global_rebox(value, &cast_in, cause) && global_copy(value, dtype) &&
         global_rebox(value, to, cause);
}

static void start_bucket(void) {
  if (bucket.waiting.count > 0)
    collectives_start(bucket.placement->device, bucket.waiting.items, bucket.waiting.count);
  bucket.waiting.count = 0;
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
      (!global_is_exclusive(value) && !global_copy(value, value->local.dtype)))
    return false;
  collective c = describe(plan, plan->steps, value);
  c.send = c.receive = value->local.data;
  boxing_report_collective(&report, &c, plan->steps->axis);
  boxing_report_end(&report);
  /* A bucket holds one group's tensors, whose shards are equal on all its members. So they all
   * close it at the same tensor. */
  if (bucket.waiting.count > 0 && bucket.waiting.items->members != c.members)
    start_bucket();
  LIST_PUSH(bucket.waiting, c);
  LIST_PUSH(bucket.held, storage_retain(value->memory));
  bucket.waiting_bytes += collective_bytes(&c);
  if (bucket.waiting_bytes >= BUCKET_BYTES)
    start_bucket();
  value->layout = *to;
  return true;
}

void boxing_buckets_finish(void) {
  start_bucket();
  collectives_finish(GT_CUDA);
  while (bucket.held.count > 0)
    storage_release(bucket.held.items[--bucket.held.count]);
}
