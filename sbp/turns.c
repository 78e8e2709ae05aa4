#include "sbp/turns.h"

#include "comm/world.h"
#include "kernels/kernels.h"
#include "runtime/error.h"
#include "sbp/transfer.h"

#include <stdlib.h>

static bool scatters(const turns *t) {
  return t->whole.kind == GT_REDUCE_SCATTER;
}

static int64_t shard_count(const turns *t, int member) {
  return t->starts[member + 1] - t->starts[member];
}

static char *element_at(const turns *t, const storage *memory, int64_t index) {
  return (char *)memory->data + index * (int64_t)gt_dtype_size(t->whole.dtype);
}

/* A gather begins with the rank's own team, and a scatter ends with it. That turn sends least, and
 * it is the one that no product hides. */
static int teams_ahead(const turns *t, int turn) {
  return (turn + scatters(t)) % t->teams;
}

bool turns_begin(turns *t, const global *source, const global *result, int teams,
                 const boxing_cause *cause, row_pieces *cut) {
  const boxing_plan *plan = boxing_plan_for(&source->shape, &source->layout, &result->layout);
  const boxing_step *step = plan->steps;
  *t = (turns){.whole = boxing_describe(plan, step, source),
               .source = global_share(source),
               .result = global_share(result),
               .members = step->group_size,
               .teams = teams,
               .starts = checked_calloc((size_t)step->group_size + 1, sizeof(int64_t))};
  const int64_t *counts = scatters(t) ? step->sends.counts : step->receives.counts;
  const int64_t width = source->local.shape.dims[source->shape.ndim - 1];
  const int team_size = t->members / teams;
  for (int member = 0; member < t->members; member++)
    t->starts[member + 1] = t->starts[member] + counts[member];
  for (int team = 0; team <= teams; team++)
    cut->starts[team] = t->starts[(ptrdiff_t)team * team_size] / width;
  cut->first = (group_own_index(t->whole.members) * teams / t->members + teams_ahead(t, 0)) % teams;
  if (!world_check_peers(cause->op) ||
      !boxing_report_begin(&t->report, source, &result->layout, cause, true))
    return false;
  if (scatters(t))
    t->terms =
        storage_create(result->local.device, (size_t)t->members * array_bytes(&result->local));
  if (scatters(t) && !t->terms)
    return false;
  boxing_report_collective(&t->report, &t->whole, step->axis);
  boxing_report_end(&t->report);
  collectives_tally(&t->whole, 1);
  return true;
}

/* The member that is so many teams ahead of this one, and so many places ahead within its team. */
static int partner(const turns *t, int teams, int places) {
  const int team_size = t->members / t->teams;
  const int me = group_own_index(t->whole.members);
  return (me / team_size + teams + t->teams) % t->teams * team_size +
         (me + places + team_size) % team_size;
}

/* `counts` has room for two lists, and is zero. */
static collective exchange_with(const turns *t, int to, int from, int64_t *counts) {
  const int me = group_own_index(t->whole.members);
  const storage *source = t->source.memory;
  const char *part = (char *)source->data + storage_offset(source, t->source.local.data);
  collective c = {.kind = GT_EXCHANGE,
                  .members = t->whole.members,
                  .dtype = t->whole.dtype,
                  .send = part + (scatters(t) ? t->starts[to] : 0) *
                                     (int64_t)gt_dtype_size(t->whole.dtype),
                  .receive = scatters(t) ? element_at(t, t->terms, from * shard_count(t, me))
                                         : element_at(t, t->result.memory, t->starts[from]),
                  .send_counts = counts,
                  .receive_counts = counts + t->members,
                  .is_counted_apart = true};
  counts[to] = shard_count(t, scatters(t) ? to : me);
  counts[t->members + from] = shard_count(t, scatters(t) ? me : from);
  return c;
}

static void copy_own(const turns *t, const collective *c, int me) {
  const gt_shape shape = GT_SHAPE(c->send_counts[me]);
  const gt_device device = t->result.local.device;
  const array from = array_dense((void *)c->send, c->dtype, device, &shape);
  const array to = array_dense(c->receive, c->dtype, device, &shape);
  if (c->send_counts[me] > 0)
    array_copy(&to, &from);
}

void turns_post(turns *t, int turn) {
  const size_t team_size = (size_t)(t->members / t->teams);
  const int me = group_own_index(t->whole.members);
  const int ahead = scatters(t) ? teams_ahead(t, turn) : -teams_ahead(t, turn);
  collective *list = checked_calloc(team_size, sizeof *list);
  purpose *purposes = checked_calloc(team_size, sizeof *purposes);
  int64_t *counts = checked_calloc(team_size * 2 * (size_t)t->members, sizeof *counts);
  collective own = {0};
  int count = 0;
  for (int places = 0; places < (int)team_size; places++) {
    const int to = partner(t, ahead, places);
    purposes[places] = t->report.why;
    *(to == me ? &own : &list[count++]) = exchange_with(
        t, to, partner(t, -ahead, -places), counts + (ptrdiff_t)places * 2 * t->members);
  }
  if (count > 0)
    t->tickets[turn] = collectives_start(t->result.local.device, list, purposes, count);
  if (own.members)
    copy_own(t, &own, me);
  free(list);
  free(purposes);
  free(counts);
}

void turns_wait(const turns *t, int turn) {
  collectives_wait(t->tickets[turn]);
}

void turns_end(turns *t) {
  const array *part = &t->result.local;
  const int64_t count = array_count(part);
  for (int turn = 0; turn < t->teams; turn++)
    turns_wait(t, turn);
  if (t->terms && count > 0) {
    const array terms =
        array_dense(t->terms->data, part->dtype, part->device, &GT_SHAPE(t->members, count));
    const array sum =
        array_dense(t->result.memory->data, part->dtype, part->device, &GT_SHAPE(1, count));
    kernel_reduce(part->device, &(reduce_args){.function = REDUCE_SUM, .out = &sum, .in = &terms});
  }
  storage_release(t->terms);
  global_release(&t->source);
  global_release(&t->result);
  free(t->starts);
}
