#include "comm/watch/watch.h"

#include "comm/group.h"
#include "comm/watch/host_data.h"
#include "comm/watch/meeting.h"
#include "comm/watch/watchdog.h"
#include "comm/world.h"
#include "runtime/settings.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

watch_settings watching;
static replay_record *recording;
static int finalize_key;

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

static void meet_for_the_last_time(void) {
  const purpose why = purpose_named("gt_finalize");
  watch_begin_among(NULL, &why);
  meetings_stop();
  host_data_stop();
  watching.calls = false;
}

/* MPI_Finalize begins by deleting the attributes of MPI_COMM_SELF. So a program that runs MPI
 * itself and leaves without gt_finalize is still seen to have finished. */
static int before_mpi_ends(MPI_Comm self, int key, void *value, void *context) {
  (void)self;
  (void)key;
  (void)value;
  (void)context;
  if (watching.calls) {
    meet_for_the_last_time();
    watch_stop();
  }
  return MPI_SUCCESS;
}

bool watch_start(void) {
  watch_settings chosen = {0};
  double seconds = 0;
  if (!read_checks(&chosen) || !read_timeout(&seconds))
    return false;
  if (world.no_peers)
    return true;
  chosen.calls = world.size > 1;
  chosen.timed = chosen.calls && seconds > 0;
  if (chosen.calls) {
    meetings_start();
    watchdog_start(seconds);
    mpi_check(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, before_mpi_ends, &finalize_key, NULL),
              "MPI_Comm_create_keyval");
    mpi_check(MPI_Comm_set_attr(MPI_COMM_SELF, finalize_key, NULL), "MPI_Comm_set_attr");
  }
  watching = chosen;
  return true;
}

void watch_begin_shutdown(void) {
  if (!watching.calls)
    return;
  meet_for_the_last_time();
  MPI_Comm_delete_attr(MPI_COMM_SELF, finalize_key);
  MPI_Comm_free_keyval(&finalize_key);
}

void watch_stop(void) {
  watchdog_stop();
  watching = (watch_settings){0};
}

void watch_begin(const watched_call *call) {
  if (!watching.calls)
    return;
  const call_record first = call_record_of(call, 0);
  watchdog_enter(&first);
  meeting_hold(call);
  if (call->device != GT_CUDA)
    return;
  if (recording)
    replay_record_add(recording, call);
  /* If the host blocks while it queues the call, it may only be waiting for its own GPU's earlier
   * work. During a capture the GPU runs nothing. */
  if (!settings.capturing)
    watchdog_set(WAITS_BEHIND_GPU);
}

void watch_begin_among(group *members, const purpose *why) {
  if (!watching.calls)
    return;
  const collective all = {GT_ANY_COLLECTIVE, members ? members : group_of_all()};
  watch_begin(&(watched_call){GT_CPU, &all, why, 1});
}

void watch_end(void) {
  if (watching.calls)
    watchdog_set(BUSY);
}

void watch_record_replay(replay_record *record) {
  recording = record;
}

void watch_replay(replay_record *record, uint64_t lineage) {
  if (record->groups.count == 0)
    return;
  const watched_call call = replay_call(record, lineage);
  watch_begin(&call);
  watch_end();
}
