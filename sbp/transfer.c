#include "sbp/transfer.h"

#include "comm/world.h"
#include "kernels/kernels.h"
#include "runtime/cache.h"
#include "runtime/device.h"
#include "runtime/list.h"
#include "sbp/packing.h"
#include "sbp/terms.h"

bool transfers_pad_on_cpu;

static cache plans = {.capacity = 4096, .destroy = boxing_plan_destroy};

static const boxing_plan *cached_plan(const gt_shape *shape, const gt_layout *from,
                                      const gt_layout *to, bool joins_axes) {
  struct {
    int64_t joins_axes;
    gt_layout from, to;
    gt_shape shape;
  } key = {joins_axes, *from, *to, *shape};
  size_t key_bytes = sizeof key - (size_t)(GT_MAX_DIMS - key.shape.ndim) * sizeof(int64_t);
  boxing_plan *plan = cache_find(&plans, &key, key_bytes);
  if (plan)
    return plan;
  plan = cache_add(&plans, &key, key_bytes, sizeof *plan);
  if (joins_axes)
    boxing_plan_make_joined(plan, shape, from, to, world.rank);
  else
    boxing_plan_make(plan, shape, from, to, NULL, world.rank);
  return plan;
}

const boxing_plan *boxing_plan_for(const gt_shape *shape, const gt_layout *from,
                                   const gt_layout *to) {
  return cached_plan(shape, from, to, false);
}

/* The memory that a collective uses for one side: the part's own if it can, or else a new buffer.
 */
static storage *buffer_for(const global *value, const pieces *list, void **data) {
  const array *part = &value->local;
  if (list->in_order && array_is_dense(part)) {
    *data = part->data;
    return storage_retain(value->memory);
  }
  size_t bytes = (size_t)list->total * gt_dtype_size(part->dtype);
  storage *buffer = storage_create(part->device, bytes);
  *data = buffer ? buffer->data : NULL;
  return buffer;
}

collective boxing_describe(const boxing_plan *plan, const boxing_step *step, const global *value) {
  const box *whole = step->collective == GT_REDUCE_SCATTER ? &step->to : &step->from;
  return (collective){
      .kind = step->collective,
      .members = step->axis < 0 ? group_of(plan->ranks, step->group_size)
                                : placement_axis_group(value->layout.placement, step->axis),
      .dtype = value->local.dtype,
      .count = shape_count(&whole->shape),
      .send_counts = step->sends.counts,
      .receive_counts = step->receives.counts,
      .route =
          step->axis < 0 ? ROUTE_NO_AXIS : route_along(&value->layout.placement->mesh, step->axis)};
}

static const boxing_plan *plan_of(const transfer *t) {
  return t->own_plan ? t->own_plan : cached_plan(&t->work.shape, &t->from, &t->to, t->joins_axes);
}

static int64_t *equal_counts(transfer *t, int members, int64_t count) {
  t->own_counts = checked_calloc((size_t)members, sizeof(int64_t));
  for (int i = 0; i < members; i++)
    t->own_counts[i] = count;
  return t->own_counts;
}

/* The size to pad a step's pieces to, or 0. It is not done where a few members hold a large tensor.
 */
static int64_t padded_count(const boxing_step *step, gt_device device) {
  enum { FREE_ELEMENTS = 1 << 18 };
  if ((step->collective != GT_ALL_GATHER && step->collective != GT_REDUCE_SCATTER) ||
      (device == GT_CPU && !transfers_pad_on_cpu))
    return 0;
  const pieces *shards = step->collective == GT_ALL_GATHER ? &step->receives : &step->sends;
  int64_t most = 0;
  for (int i = 0; i < step->group_size; i++)
    most = max64(most, shards->counts[i]);
  const int64_t padding = most * step->group_size - shards->total;
  return padding > 0 && padding <= max64(shards->total, FREE_ELEMENTS) ? most : 0;
}

/* What the padding holds, and its sums, are never read. */
static void pack_padded(transfer *t, const boxing_step *step, int64_t pitch) {
  const array *part = &t->work.local;
  const int members = step->group_size;
  const bool gathers = step->collective == GT_ALL_GATHER;
  const size_t piece_bytes = (size_t)pitch * gt_dtype_size(part->dtype);
  t->call.padding = gathers ? pitch - t->call.count : pitch * members - step->sends.total;
  t->call.count = pitch;
  *(gathers ? &t->call.receive_counts : &t->call.send_counts) = equal_counts(t, members, pitch);
  t->sent = storage_create(part->device, piece_bytes * (size_t)(gathers ? 1 : members));
  t->received = storage_create(part->device, piece_bytes * (size_t)(gathers ? members : 1));
  t->in_flight = t->sent && t->received;
  if (!t->in_flight)
    return;
  t->call.send = t->sent->data;
  t->call.receive = t->received->data;
  const array own = array_dense(t->sent->data, part->dtype, part->device, &part->shape);
  /* A rehearsal repeats this rank's piece as the others', some of which are longer. */
  if (gathers && t->call.padding > 0 && world.no_peers)
    device_set_bytes(part->device, t->sent->data, 0, piece_bytes);
  if (!gathers)
    pieces_copy_padded(part, &step->from, &step->sends, members, t->sent->data, pitch, true);
  else if (array_count(part) > 0)
    array_copy(&own, part);
}

static void unpack_padded(const transfer *t, const boxing_step *step) {
  const array *part = &t->result.local;
  const array own = array_dense(t->call.receive, part->dtype, part->device, &part->shape);
  if (step->collective == GT_ALL_GATHER)
    pieces_copy_padded(part, &step->to, &step->receives, step->group_size, t->call.receive,
                       t->call.count, false);
  else if (array_count(part) > 0)
    array_copy(part, &own);
}

static void pack(transfer *t, const boxing_plan *plan, const boxing_step *step) {
  int members = step->group_size;
  void *send = NULL;
  t->call = boxing_describe(plan, step, &t->work);
  t->call.in_background = t->in_background;
  if (t->term_dtype && step->collective == GT_REDUCE_SCATTER) {
    terms_pack(t, step);
    return;
  }
  boxing_report_collective(&t->report, &t->call, step->axis);
  const int64_t pitch = t->spares_memory ? 0 : padded_count(step, t->work.local.device);
  if (pitch > 0) {
    pack_padded(t, step, pitch);
    return;
  }
  if (!step->sends.boxes && !global_make_dense(&t->work))
    return;
  t->sent = buffer_for(&t->work, &step->sends, &send);
  t->received = buffer_for(&t->result, &step->receives, &t->call.receive);
  t->call.send = send;
  t->in_flight = t->sent && t->received;
  if (t->in_flight && t->sent != t->work.memory)
    pieces_copy(&t->work.local, &step->from, &step->sends, members, send, t->call.dtype, true);
}

static void unpack(const transfer *t, const boxing_step *step) {
  const array *part = &t->result.local;
  collectives_wait(t->ticket);
  if (t->own_counts && t->call.kind == GT_ALL_TO_ALL)
    terms_add(t, step);
  else if (t->own_counts)
    unpack_padded(t, step);
  if (t->own_counts || t->received == t->result.memory)
    return;
  if (step->receives.total < array_count(part))
    array_fill(part, 0);
  pieces_copy(part, &step->to, &step->receives, step->group_size, t->call.receive, part->dtype,
              false);
}

static void end_step(transfer *t) {
  storage_release(t->sent);
  storage_release(t->received);
  t->sent = t->received = NULL;
  free(t->own_counts);
  t->own_counts = NULL;
  global_release(&t->work);
  t->work = t->result;
  t->result.memory = NULL;
  t->in_flight = false;
  t->next_step++;
}

/* Runs steps until one is in flight, or none is left. */
static void advance(transfer *t, const boxing_plan *plan) {
  uint64_t errors = error_count();
  while (!t->failed && !t->in_flight && t->next_step < plan->step_count) {
    const boxing_step *step = &plan->steps[t->next_step];
    if (step->kind == STEP_SLICE) {
      t->work.local = array_part(&t->work.local, &step->from, &step->to);
      t->next_step++;
      continue;
    }
    t->result.shape = t->work.shape;
    t->result.layout = t->work.layout;
    t->result.lineage = t->work.lineage;
    bool allocated =
        global_compute(&t->work) &&
        (t->result.memory ||
         global_allocate(&t->result, &step->to.shape, t->work.local.dtype, t->work.local.device));
    if (allocated && step->kind == STEP_COLLECTIVE)
      pack(t, plan, step);
    else if (allocated)
      array_fill(&t->result.local, 0);
    if (allocated && step->kind == STEP_PAD) {
      array place = array_part(&t->result.local, &step->to, &step->from);
      array_copy(&place, &t->work.local);
    }
    t->failed = error_count() != errors;
    if (t->failed || !t->in_flight)
      end_step(t);
  }
}

static gt_placement on_device(gt_placement p, gt_device device) {
  return p->device == device ? p : placement_intern(device, p->local, &p->mesh, p->ranks);
}

/* Between device types the plan runs on the host, which the data must visit anyway. */
void transfer_begin(transfer *t, const global *value, const gt_layout *to, const boxing_plan *plan,
                    const boxing_cause *cause) {
  *t = (transfer){.work = global_share(value),
                  .from = value->layout,
                  .to = *to,
                  .own_plan = plan,
                  .joins_axes = cause->joins_axes,
                  .in_background = cause->in_background,
                  .spares_memory = cause->spares_memory,
                  .term_dtype = cause->term_dtype};
  if (cause->into)
    t->result = global_share(cause->into);
  plan = plan_of(t);
  gt_device route = to->placement->device == GT_CPU ? GT_CPU : value->local.device;
  t->failed = (plan->communicates && !world_check_peers(cause->op)) ||
              !boxing_report_begin(&t->report, value, to, cause, plan->communicates) ||
              !global_move(&t->work, on_device(value->layout.placement, route));
  advance(t, plan);
}

void transfers_post(transfer *list, int count) {
  static LIST(collective) calls;
  static LIST(purpose) purposes;
  for (gt_device device = GT_CPU; device <= GT_CUDA; device++) {
    calls.count = purposes.count = 0;
    for (transfer *t = list; t < list + count; t++) {
      if (!t->in_flight || t->work.local.device != device)
        continue;
      LIST_PUSH(calls, t->call);
      LIST_PUSH(purposes, t->report.why);
    }
    uint64_t ticket =
        calls.count ? collectives_start(device, calls.items, purposes.items, calls.count) : 0;
    for (transfer *t = list; t < list + count; t++)
      if (t->work.local.device == device)
        t->ticket = ticket;
  }
}

void transfer_relay(transfer *t) {
  if (!t->in_flight || !t->is_relayed)
    return;
  collectives_wait(t->ticket);
  terms_pack_sums(t, &plan_of(t)->steps[t->next_step]);
  t->failed = !t->in_flight;
  if (t->failed)
    end_step(t);
  transfers_post(t, 1);
}

bool transfer_finish(transfer *t, global *result) {
  const boxing_plan *plan = plan_of(t);
  for (transfer_relay(t); t->in_flight; transfer_relay(t)) {
    unpack(t, &plan->steps[t->next_step]);
    end_step(t);
    advance(t, plan);
    transfers_post(t, 1);
  }
  global_release(&t->result);
  bool done = !t->failed && global_move(&t->work, t->to.placement);
  if (done)
    boxing_report_end(&t->report);
  else
    global_release(&t->work);
  *result = t->work;
  result->layout = t->to;
  return done;
}
