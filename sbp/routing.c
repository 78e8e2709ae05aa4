#include "sbp/routing.h"

#include "comm/world.h"
#include "kernels/kernels.h"
#include "runtime/device.h"
#include "runtime/error.h"
#include "runtime/hash.h"
#include "sbp/boxing_watch.h"

#include <stdlib.h>

/* The members of a routing, in the order of the mesh, in which their keys rise too. */
typedef struct owners {
  int me;
  int64_t keys;    /* of the whole table */
  int64_t *bounds; /* for each member, its first key and the one after its last */
} owners;

static int64_t keys_of(const owners *o, int64_t member) {
  return o->bounds[2 * member + 1] - o->bounds[2 * member];
}

static bool is_reached(gt_placement placement, unsigned axes, int member) {
  for (int axis = 0; axis < placement_axes(placement); axis++)
    if (!(axes >> axis & 1U) && member_coordinate(placement, member, axis) !=
                                    member_coordinate(placement, placement->me, axis))
      return false;
  return true;
}

static owners find_members(row_routing *r, const global *owner) {
  gt_placement placement = owner->layout.placement;
  const size_t most = (size_t)placement->size;
  owners o = {.keys = owner->shape.dims[0], .bounds = checked_calloc(2 * most, sizeof(int64_t))};
  int *ranks = checked_calloc(most, sizeof *ranks);
  int64_t *bound = o.bounds;
  for (int member = 0; member < placement->size; member++) {
    if (!is_reached(placement, r->axes, member))
      continue;
    const box shard = shard_box(&owner->shape, &owner->layout, member);
    o.me = member == placement->me ? r->size : o.me;
    *bound++ = shard.offset[0];
    *bound++ = shard.offset[0] + shard.shape.dims[0];
    ranks[r->size++] = placement->ranks[member];
  }
  r->members = group_of(ranks, r->size);
  r->sent = checked_calloc(most, sizeof *r->sent);
  r->received = checked_calloc(most, sizeof *r->received);
  free(ranks);
  return o;
}

static int64_t total_of(const int64_t *counts, int size) {
  int64_t total = 0;
  for (int member = 0; member < size; member++)
    total += counts[member];
  return total;
}

static bool make(global *made, const row_routing *r, gt_dtype dtype, int64_t rows,
                 int64_t columns) {
  const gt_layout here = GT_LOCAL(r->about.local.device);
  return global_create(made, &GT_SHAPE(rows, columns), dtype, &here);
}

static void replace(global *value, global *by) {
  global_release(value);
  *value = *by;
  by->memory = NULL;
}

static array as_row(const global *value) {
  const array *a = &value->local;
  return array_dense(a->data, a->dtype, a->device, &GT_SHAPE(1, array_count(a)));
}

static void map_by(map_function function, const array *out, const array *in, int64_t number) {
  if (array_count(out) > 0)
    kernel_map(out->device, &(map_args){.function = function,
                                        .compute = GT_I64,
                                        .out = out,
                                        .in = {{.array = in}, {.integer = number}}});
}

static void count_up(const global *value) {
  const array *a = &value->local;
  const array flat = array_dense(a->data, a->dtype, a->device, &GT_SHAPE(array_count(a)));
  if (array_count(a) > 0)
    kernel_arange(a->device, &(arange_args){.out = &flat, .step = 1});
}

/* out[i] = table[index[i]], or zeros if that is past the table's end but below `limit`. */
static void take_rows(const array *out, const array *table, const array *index, int64_t limit) {
  const array spread = {index->data, index->dtype, index->device, out->shape, {1, 0}};
  if (array_count(out) > 0)
    kernel_gather(out->device,
                  &(gather_args){.table = table, .index = &spread, .values = out, .limit = limit});
}

/* Sets `to` to the member that owns each key, or to the number of members if none does. */
static bool find_owners(const row_routing *r, const owners *o, const global *keys,
                        const global *to) {
  const int64_t count = array_count(&keys->local);
  const int64_t places = 2 * (int64_t)r->size + 1;
  int32_t *members = checked_calloc((size_t)places, sizeof *members);
  for (int place = 0; place < places; place++)
    members[place] = place % 2 ? place / 2 : r->size;
  global bounds = {0};
  global table = {0};
  global wide = {0};
  global found = {0};
  const gt_device device = keys->local.device;
  const bool done =
      make(&bounds, r, GT_I64, places - 1, 1) && make(&table, r, GT_I32, places, 1) &&
      make(&wide, r, GT_I64, 1, count) && make(&found, r, GT_I64, 1, count) &&
      device_copy(bounds.local.data, device, o->bounds, GT_CPU, array_bytes(&bounds.local)) &&
      device_copy(table.local.data, device, members, GT_CPU, array_bytes(&table.local));
  if (done) {
    const array given = as_row(keys);
    const array sorted = as_row(&bounds);
    const array first = array_slice(&table.local, 0, 0, min64(o->keys, 1), 1);
    take_rows(&to->local, &first, &given, o->keys); /* only so that a bad key is a fault */
    array_copy(&wide.local, &given);
    kernel_search(device, &(search_args){&found.local, &sorted, &wide.local, .right = true});
    take_rows(&to->local, &table.local, &found.local, places);
  }
  global_release(&bounds);
  global_release(&table);
  global_release(&wide);
  global_release(&found);
  free(members);
  return done;
}

/* Sets `order`, `places` and `sent`. */
static bool sort_by_owner(row_routing *r, const owners *o, const global *keys) {
  const int64_t count = array_count(&keys->local);
  const gt_device device = keys->local.device;
  if (!make(&r->order, r, GT_I64, 1, count) || !make(&r->places, r, GT_I64, 1, count))
    return false;
  if (count == 0)
    return true;
  global to = {0};
  global sorted = {0};
  global positions = {0};
  global members = {0};
  global ends = {0};
  bool done = make(&to, r, GT_I32, count, 1) && make(&sorted, r, GT_I32, 1, count) &&
              make(&positions, r, GT_I64, 1, count) && make(&members, r, GT_I32, 1, r->size) &&
              make(&ends, r, GT_I64, 1, r->size) && find_owners(r, o, keys, &to);
  if (done) {
    const array unsorted = as_row(&to);
    kernel_sort(device, &(sort_args){&sorted.local, &r->order.local, &unsorted});
    count_up(&positions);
    kernel_scatter(device, &(scatter_args){.where = {&r->places.local, &r->order.local,
                                                     &positions.local, .dim = 1, .limit = count}});
    count_up(&members);
    kernel_search(device,
                  &(search_args){&ends.local, &sorted.local, &members.local, .right = true});
    done = device_copy(r->sent, GT_CPU, ends.local.data, device, array_bytes(&ends.local));
  }
  for (int member = r->size - 1; member > 0; member--)
    r->sent[member] -= r->sent[member - 1];
  global_release(&to);
  global_release(&sorted);
  global_release(&positions);
  global_release(&members);
  global_release(&ends);
  return done;
}

static bool begin_report(boxing_report *report, const row_routing *r, const char *name) {
  label operand = {""};
  label_append(&operand, "%s routed by", name);
  return boxing_report_begin(report, &r->about, &r->about.layout,
                             &(boxing_cause){r->op, operand.text, false}, true);
}

bool routing_is_permitted(const row_routing *r) {
  boxing_report report;
  return world_check_peers(r->op) && begin_report(&report, r, "rows");
}

/* Between matrices that have `sent[m]` rows for member m, and `received[m]` from it. */
static bool exchange(const row_routing *r, const char *name, const array *from, const int64_t *sent,
                     const array *to, const int64_t *received) {
  boxing_report report;
  if (!begin_report(&report, r, name))
    return false;
  const int64_t width = from->shape.dims[1];
  const int axis = r->axes & (r->axes - 1) ? -1 : __builtin_ctz(r->axes);
  int64_t *counts = checked_calloc(2 * (size_t)r->size, sizeof *counts);
  for (int member = 0; member < r->size; member++) {
    counts[member] = sent[member] * width;
    counts[r->size + member] = received[member] * width;
  }
  const collective c = {.kind = GT_ALL_TO_ALL,
                        .members = r->members,
                        .dtype = from->dtype,
                        .send = from->data,
                        .receive = to->data,
                        .send_counts = counts,
                        .receive_counts = counts + r->size,
                        .route = axis < 0 ? ROUTE_NO_AXIS
                                          : route_along(&r->about.layout.placement->mesh, axis)};
  report.why.form = hash_mix(hash_mix(hash_text(report.why.form, name), c.dtype), (uint64_t)width);
  boxing_report_collective(&report, &c, axis);
  boxing_report_end(&report);
  const uint64_t errors = error_count();
  collectives_wait(collectives_start(from->device, &c, &report.why, 1));
  free(counts);
  return error_count() == errors;
}

/* The hosts do this themselves, since it is they that need the answer. */
static bool exchange_counts(row_routing *r) {
  int64_t *ones = checked_calloc((size_t)r->size, sizeof *ones);
  for (int member = 0; member < r->size; member++)
    ones[member] = 1;
  const array sent = array_dense(r->sent, GT_I64, GT_CPU, &GT_SHAPE(r->size, 1));
  const array received = array_dense(r->received, GT_I64, GT_CPU, &sent.shape);
  const bool done = exchange(r, "counts", &sent, ones, &received, ones);
  free(ones);
  return done;
}

/* Every rank is taken to have as many keys as this one. */
static void assume_balance(row_routing *r, const owners *o) {
  const double share = (double)array_count(&r->order.local) / (double)max64(o->keys, 1);
  int64_t keys = 0;
  int64_t rows = 0;
  for (int member = 0; member < r->size; rows += r->sent[member++]) {
    keys += keys_of(o, member);
    r->sent[member] = (int64_t)(share * (double)keys + 0.5) - rows;
  }
  for (int member = 0; member < r->size; member++)
    r->received[member] = r->sent[o->me];
}

static bool send_keys(row_routing *r, const owners *o, const global *keys) {
  const array *part = &r->arrived.local;
  const array given = array_dense(keys->local.data, keys->local.dtype, keys->local.device,
                                  &GT_SHAPE(array_count(&keys->local), 1));
  if (!make(&r->arrived, r, o->keys > INT32_MAX ? GT_I64 : GT_I32, given.shape.dims[0], 1))
    return false;
  if (array_count(part) > 0)
    array_copy(part, &given);
  if (!global_route(&r->arrived, r, "keys"))
    return false;
  if (world.no_peers) {
    count_up(&r->arrived);
    map_by(MAP_REMAINDER, part, part, keys_of(o, o->me));
  } else {
    map_by(MAP_SUB, part, part, o->bounds[2 * (int64_t)o->me]);
  }
  return true;
}

bool routing_plan(row_routing *r, const char *op_name, const global *keys, const global *owner,
                  unsigned axes) {
  *r = (row_routing){.op = op_name, .about = *keys, .axes = axes};
  r->about.memory = NULL;
  r->about.lineage = hash_mix(keys->lineage, owner->lineage);
  if (!routing_is_permitted(r))
    return false;
  if (!global_is_held(keys))
    return true;
  const uint64_t errors = error_count();
  const owners o = find_members(r, owner);
  bool done = sort_by_owner(r, &o, keys) && exchange_counts(r);
  if (done && world.no_peers)
    assume_balance(r, &o);
  done = done && send_keys(r, &o, keys);
  free(o.bounds);
  return done && error_count() == errors;
}

void routing_destroy(row_routing *r) {
  free(r->sent);
  free(r->received);
  global_release(&r->order);
  global_release(&r->places);
  global_release(&r->arrived);
}

bool global_route(global *rows, const row_routing *r, const char *name) {
  const gt_dtype dtype = rows->local.dtype;
  const int64_t count = rows->shape.dims[0];
  const int64_t width = rows->shape.dims[1];
  const int64_t keys = array_count(&r->order.local);
  global sources = keys > count ? (global){0} : global_share(&r->order);
  global packed = {0};
  global arrived = {0};
  bool done = global_compute(rows) && (keys <= count || make(&sources, r, GT_I64, 1, keys)) &&
              make(&packed, r, dtype, total_of(r->sent, r->size), width) &&
              make(&arrived, r, dtype, total_of(r->received, r->size), width);
  if (done && keys > count)
    map_by(MAP_FLOOR_DIVIDE, &sources.local, &r->order.local, keys / count);
  if (done)
    take_rows(&packed.local, &rows->local, &sources.local, count);
  done = done && exchange(r, name, &packed.local, r->sent, &arrived.local, r->received);
  global_release(&sources);
  global_release(&packed);
  replace(rows, &arrived);
  return done;
}

static bool add_runs(global *rows, const row_routing *r, int64_t count) {
  const array *in = &rows->local;
  const int64_t width = in->shape.dims[1];
  global sums = {0};
  if (!make(&sums, r, in->dtype, count, width))
    return false;
  if (array_count(&sums.local) > 0) {
    const array runs = array_dense(in->data, in->dtype, in->device,
                                   &GT_SHAPE(count, in->shape.dims[0] / count, width));
    const array out =
        array_dense(sums.local.data, in->dtype, in->device, &GT_SHAPE(count, 1, width));
    kernel_reduce(in->device, &(reduce_args){.function = REDUCE_SUM, .out = &out, .in = &runs});
  }
  replace(rows, &sums);
  return true;
}

bool global_route_back(global *rows, const row_routing *r, int64_t count, const char *name) {
  const gt_dtype dtype = rows->local.dtype;
  const int64_t width = rows->shape.dims[1];
  const int64_t keys = array_count(&r->order.local);
  global next = {0};
  bool done = global_make_dense(rows) && make(&next, r, dtype, total_of(r->sent, r->size), width) &&
              exchange(r, name, &rows->local, r->received, &next.local, r->sent);
  replace(rows, &next);
  done = done && make(&next, r, dtype, keys, width);
  if (done)
    take_rows(&next.local, &rows->local, &r->places.local, keys);
  replace(rows, &next);
  return done && (keys == count || add_runs(rows, r, count));
}
