/* The check sends each call's text straight to the call's other ranks, all on one communicator.
 * Two ranks meet in the same order on both sides, so the texts pair up even where the calls would
 * have used different communicators. */
#include "comm/watch.h"

#include "comm/agreement.h"
#include "comm/private.h"
#include "comm/watchdog.h"
#include "comm/world.h"
#include "runtime/device.h"
#include "runtime/dry_run.h"
#include "runtime/error.h"
#include "runtime/list.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct claim {
  call_text call;
  uint64_t digest;
} claim;

typedef struct meeting {
  int peer;
  claim mine, theirs;
} meeting;

watch_settings watching;
static MPI_Comm check_communicator = MPI_COMM_NULL;
/* These describe the call that is being entered. */
static LIST(meeting) meetings;
static uint32_t *meetings_with; /* each rank */

static label setting_of_first_rank(const char *name) {
  const char *text = getenv(name);
  label value = {""};
  label_append(&value, "%s", text ? text : "");
  world_broadcast(&value, sizeof value, 0);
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
  if (dry_run)
    return true;
  chosen.timed = seconds > 0 && world.size > 1;
  if (chosen.ranks)
    mpi_check(MPI_Comm_dup(world_communicator, &check_communicator), "MPI_Comm_dup");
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
    mpi_check(MPI_Comm_free(&check_communicator), "MPI_Comm_free");
}

void watch_stop(void) {
  watchdog_stop();
  LIST_CLEAR(meetings);
  free(meetings_with);
  meetings_with = NULL;
  watching = (watch_settings){0};
}

static void compare(const meeting *m) {
  bool lower = world.rank < m->peer;
  int first = lower ? world.rank : m->peer;
  int second = lower ? m->peer : world.rank;
  if (strcmp(m->mine.call.text, m->theirs.call.text) != 0)
    fatal("ranks %d and %d disagree.\n  rank %d: %s\n  rank %d: %s\nEvery rank must make the same "
          "calls in the same order",
          first, second, first, (lower ? &m->mine : &m->theirs)->call.text, second,
          (lower ? &m->theirs : &m->mine)->call.text);
  if (m->mine.digest != m->theirs.digest)
    fatal("ranks %d and %d hold different values in %s. Give a broadcast tensor the same data on "
          "every rank",
          first, second, m->mine.call.text);
}

/* Each answer is compared as it comes, since a rank that is astray may keep others from coming. */
static void check_meetings(void) {
  int count = meetings.count;
  MPI_Request *requests = checked_calloc(2 * (size_t)count, sizeof(MPI_Request));
  for (int i = 0; i < count; i++) {
    meeting *m = &meetings.items[i];
    mpi_check(MPI_Irecv(&m->theirs, sizeof(claim), MPI_BYTE, m->peer, 0, check_communicator,
                        &requests[i]),
              "MPI_Irecv");
    mpi_check(MPI_Isend(&m->mine, sizeof(claim), MPI_BYTE, m->peer, 0, check_communicator,
                        &requests[count + i]),
              "MPI_Isend");
  }
  for (int left = count; left > 0; left--) {
    int index = 0;
    mpi_check(MPI_Waitany(count, requests, &index, MPI_STATUS_IGNORE), "MPI_Waitany");
    compare(&meetings.items[index]);
  }
  mpi_check(MPI_Waitall(count, requests + count, MPI_STATUSES_IGNORE), "MPI_Waitall");
  free(requests);
}

static void meet(int peer, const claim *mine) {
  if (peer == world.rank)
    return;
  meetings_with[peer]++;
  if (watching.ranks)
    LIST_PUSH(meetings, ((meeting){.peer = peer, .mine = *mine}));
}

static void forget_meetings(void) {
  meetings.count = 0;
  memset(meetings_with, 0, (size_t)world.size * sizeof *meetings_with);
}

static watched_call begin_meetings(const call_text *name) {
  watched_call call = {*name, meetings_with};
  watchdog_enter(&call);
  if (meetings.count > 0)
    check_meetings();
  return call;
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

uint64_t collectives_start_for(gt_device device, const collective *list, const label *purposes,
                               int count) {
  if (!watching.calls)
    return collectives_start(device, list, count, NULL);
  forget_meetings();
  for (int i = 0; i < count; i++) {
    claim mine = claim_of(&list[i], &purposes[i]);
    for (int member = 0; member < list[i].members->size; member++)
      if (waits_for(&list[i], member))
        meet(list[i].members->ranks[member], &mine);
  }
  claim first = claim_of(list, purposes);
  watched_call call = begin_meetings(&first.call);
  /* A host that is held up here may only be behind its own GPU's work, so the GPU times the call.
   * But it runs nothing that is being captured. */
  if (device == GT_CUDA && !settings.capturing)
    watch_end();
  uint64_t ticket = collectives_start(device, list, count, watching.timed ? &call : NULL);
  watch_end();
  return ticket;
}
