#include "comm/watch/watch.h"

#include "comm/group.h"
#include "comm/watch/comparison.h"
#include "comm/watch/watchdog.h"
#include "comm/world.h"
#include "runtime/error.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

watch_settings watching;
/* For each rank, how many collectives of the call that is being entered wait for it. */
static uint32_t *meetings_with;

static label setting_of_first_rank(const char *name) {
  const char *text = getenv(name);
  label value = {""};
  label_append(&value, "%s", text ? text : "");
  mpi_broadcast(&value, sizeof value, 0);
  return value;
}

static bool read_checks(watch_settings *chosen) {
  const label value = setting_of_first_rank("GESTALT_CHECK");
  label words = value;
  char *rest = NULL;
  for (char *word = strtok_r(words.text, ",", &rest); word; word = strtok_r(NULL, ",", &rest)) {
    if (!strcmp(word, "ranks"))
      chosen->ranks = world.size > 1;
    else if (!strcmp(word, "finite"))
      chosen->finite = true;
    else
      return gt_fail("GESTALT_CHECK is \"%s\", but must be ranks, finite or ranks,finite",
                     value.text);
  }
  return true;
}

static bool read_timeout(double *seconds) {
  label value = setting_of_first_rank("GESTALT_TIMEOUT");
  char *end = NULL;
  *seconds = strtod(value.text, &end);
  return (!*end && isfinite(*seconds) && *seconds >= 0) ||
         gt_fail("GESTALT_TIMEOUT is \"%s\", but must be a number of seconds, or 0 for no limit",
                 value.text);
}

bool watch_start(void) {
  watch_settings chosen = {0};
  double seconds = 0;
  if (!read_checks(&chosen) || !read_timeout(&seconds))
    return false;
  if (world.no_peers)
    return true;
  chosen.timed = seconds > 0 && world.size > 1;
  if (chosen.ranks)
    comparison_start();
  if (chosen.timed)
    watchdog_start(seconds);
  chosen.calls = chosen.ranks || chosen.timed;
  meetings_with = checked_calloc((size_t)world.size, sizeof *meetings_with);
  watching = chosen;
  return true;
}

void watch_begin_shutdown(void) {
  if (!watching.calls)
    return;
  watch_begin("gt_finalize");
  mpi_check(MPI_Barrier(world_communicator), "MPI_Barrier");
  if (watching.ranks)
    comparison_stop();
}

void watch_stop(void) {
  watchdog_stop();
  free(meetings_with);
  meetings_with = NULL;
  watching = (watch_settings){0};
}

static void meet(int peer, const claim *mine) {
  if (peer == world.rank)
    return;
  meetings_with[peer]++;
  if (watching.ranks)
    comparison_add(peer, mine);
}

static void forget_meetings(void) {
  memset(meetings_with, 0, (size_t)world.size * sizeof *meetings_with);
}

static const watched_call *begin_meetings(const call_text *name) {
  static watched_call call;
  call = (watched_call){*name, meetings_with};
  watchdog_enter(&call);
  comparison_run();
  return &call;
}

static void begin_among(const group *members, const claim *mine) {
  forget_meetings();
  for (int member = 0; member < (members ? members->size : world.size); member++)
    meet(members ? members->ranks[member] : member, mine);
  begin_meetings(&mine->call);
}

void watch_begin(const char *format, ...) {
  if (!watching.calls)
    return;
  claim mine = {0};
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(mine.call.text, sizeof mine.call.text, format, arguments);
  va_end(arguments);
  begin_among(NULL, &mine);
}

void watch_end(void) {
  if (watching.calls)
    watchdog_leave();
}

void watch_copies(const group *members, const char *what, uint64_t digest) {
  claim mine = {.digest = digest};
  snprintf(mine.call.text, sizeof mine.call.text, "%s", what);
  begin_among(members, &mine);
  watch_end();
}

static claim claim_of(const collective *c, const label *purpose) {
  label ranks = {""};
  for (int member = 0; member < c->members->size; member++)
    label_append(&ranks, "%s%d", member ? ", " : "", c->members->ranks[member]);
  claim made = {0};
  snprintf(made.call.text, sizeof made.call.text, "%s for %s, among ranks %s",
           collective_name(c->kind), purpose->text, ranks.text);
  return made;
}

/* In an exchange, two ranks with nothing for each other do not wait for each other. */
static bool waits_for(const collective *c, int member) {
  return c->kind != GT_EXCHANGE || c->send_counts[member] > 0 || c->receive_counts[member] > 0;
}

const watched_call *watch_begin_collectives(const collective *list, const label *purposes,
                                            int count) {
  if (!watching.calls)
    return NULL;
  forget_meetings();
  for (int i = 0; i < count; i++) {
    claim mine = claim_of(&list[i], &purposes[i]);
    for (int member = 0; member < list[i].members->size; member++)
      if (waits_for(&list[i], member))
        meet(list[i].members->ranks[member], &mine);
  }
  claim first = claim_of(list, purposes);
  const watched_call *call = begin_meetings(&first.call);
  return watching.timed ? call : NULL;
}
